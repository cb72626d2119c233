"""Plans and commits the deletion of recordings, including those that the daemon is still writing."""

from collections.abc import Sequence
from datetime import datetime

from wearer.common.home import Home
from wearer.common.progress import ProgressReporter
from wearer.formats.records import Recording, read_sidecar
from wearer.services.editing import check_not_enrolling, close_recordings, edit_archive, is_being_enrolled
from wearer.storage import edits
from wearer.storage.archive import Archive


def select_recordings(archive: Archive, recording_ids: Sequence[str]) -> list[Recording]:
    """Return the recordings `recording_ids`. Raise `WearerError` if one is part of a running enrollment."""
    recordings = list({recording.id: recording for recording in map(archive.get_recording, recording_ids)}.values())
    check_not_enrolling(archive.home, recordings)
    return recordings


def find_unlabeled_recordings(archive: Archive, since: datetime | None, until: datetime | None) -> list[Recording]:
    """Return the recordings without labels that started at or after `since`, and before `until`.

    The recordings of a running enrollment count as labeled, and so do those whose sidecar has a label that a restored
    catalogue lacks.
    """

    def is_labeled(recording: Recording) -> bool:
        sidecar = read_sidecar(archive.home.get_sidecar_path(recording.id)) or recording
        return bool(recording.labels or sidecar.labels) or is_being_enrolled(archive.home, recording)

    recordings = [recording for recording in archive.list_recordings() if not is_labeled(recording)]
    start_times = {recording: datetime.fromisoformat(recording.started) for recording in recordings}
    return [r for r, start in start_times.items() if (not since or since <= start) and (not until or start < until)]


def delete_recordings(home: Home, planned: Sequence[Recording], progress: ProgressReporter) -> list[Recording]:
    """Close and delete the `planned` recordings, except those that have gained a label. Return the deleted ones."""
    planned_labels = {r.id: {(label.person.id, label.rows) for label in r.labels} for r in planned}
    deleted = []
    with edit_archive(home, progress) as archive:
        close_recordings(archive, planned)
        # An import labels without the edit lock, so the labels are compared inside the transaction.
        with archive.begin_transaction():
            for recording in archive.list_recordings(measure_journals=False):
                if recording.id not in planned_labels:
                    continue
                if {(label.person.id, label.rows) for label in recording.labels} <= planned_labels[recording.id]:
                    deleted.append(recording)
                else:
                    progress.report_message(f"The recording {recording.id} is kept: it was labelled in the meantime.")
            edits.delete_recordings(archive, deleted)
    return deleted
