"""Closes journals, compacts them into tables, and expires unlabeled recordings."""

import errno
import shutil
from copy import replace
from datetime import UTC, datetime

from wearer.formats.journal import JournalReader
from wearer.formats.records import Recording
from wearer.storage.archive import Archive
from wearer.storage.outbox import PendingOperationError
from wearer.storage.staging import stage_table


def close_journal(archive: Archive, recording_id: str) -> None:
    """Change the form of an open recording to `journal`, after which it may be edited and compacted."""
    with archive.begin_transaction() as transaction:
        for recording in archive.list_recordings(recording_id=recording_id, form="open"):
            if not archive.reload_if_compacted(recording):
                transaction.save_recording(replace(recording, form="journal"))


def close_abandoned_journals(archive: Archive) -> list[Recording]:
    """Close and return the open recordings of a killed daemon. The caller must hold the daemon lock."""
    recordings = archive.list_recordings(form="open")
    for recording in recordings:
        close_journal(archive, recording.id)
    return recordings


def compact_journals(archive: Archive) -> None:
    """Convert each closed journal to a table. A failure is reported to `archive.warn` and affects only that journal."""
    for recording in archive.list_recordings(form="journal"):
        try:
            _compact_journal(archive, recording)
        except PendingOperationError as error:
            archive.warn(str(error))
        except OSError as error:
            if archive.list_recordings(recording_id=recording.id, form="journal"):
                archive.warn(f"the recording {recording.id} stays a journal for now: {error.strerror}")


def _compact_journal(archive: Archive, recording: Recording) -> None:
    home, path = archive.home, archive.home.get_journal_path(recording.id)
    if archive.reload_if_compacted(recording):
        return
    if not path.exists() and not recording.samples:
        home.create_directory(home.recordings)
        path.touch(0o600)
    if shutil.disk_usage(home.root).free < path.stat().st_size:
        raise OSError(errno.ENOSPC, "the disk has too little free space for its table")
    reader = JournalReader(path)
    readers = iter([reader, JournalReader(path)])
    staged = stage_table(home, lambda: next(readers).read_samples())
    sample_count, unread_bytes, labels = staged.summary.sample_count, reader.unread_bytes, recording.labels
    if reader.skipped_bytes or sample_count != recording.samples or (unread_bytes and not sample_count):
        with path.open("rb") as journal_file, home.write_file(backup_path := home.damaged / path.name) as file:
            shutil.copyfileobj(journal_file, file)
        # The indexes of the lost rows are unknown, so only a label that covers all rows remains valid.
        valid_labels = [label for label in labels if label.rows == (0, recording.samples)]
        suffix = "" if len(valid_labels) == len(labels) else ", without their labels"
        archive.warn(f"{path} is damaged; it was moved to {backup_path}, and {sample_count} samples were saved{suffix}")
        labels = tuple(replace(label, stop=sample_count, stop_s=staged.summary.duration_s) for label in valid_labels)
    elif unread_bytes:
        archive.warn(f"{path} is truncated; its first {sample_count} samples were saved")
    with archive.begin_transaction() as transaction:
        current = archive.find_recording(recording.id)
        if current == recording and sample_count:
            transaction.save_recording(staged.summary.update_recording(replace(recording, labels=labels)), staged)
            return
        staged.path.unlink()
        if current == recording and (unread_bytes or recording.samples):
            transaction.save_recording(replace(recording, form="damaged"))
        elif current == recording:
            transaction.detach_history(recording.id)
            transaction.delete_recording(recording.id, keep_study_cache=True)
    if current and current != recording and current.form == "journal":  # It was labeled in the meantime.
        _compact_journal(archive, current)


def expire_recordings(archive: Archive, max_age_days: float) -> list[str]:
    """Delete the closed, unlabeled recordings that started more than `max_age_days` ago, and return their ids.

    Their history is kept.
    """

    def is_expired(recording: Recording) -> bool:
        age = datetime.now(UTC) - datetime.fromisoformat(recording.started)
        return not recording.labels and recording.form != "open" and age.total_seconds() > max_age_days * 86400

    # Selecting and deleting in one transaction protects a recording that is labeled concurrently.
    with archive.begin_transaction() as transaction:
        expired = list(filter(is_expired, archive.list_recordings(measure_journals=False)))
        for recording in expired:
            transaction.detach_history(recording.id)
            transaction.delete_recording(recording.id)
    return [recording.id for recording in expired]
