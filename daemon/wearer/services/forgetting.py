"""Removes a person from the archive, the history, the caches and every model, and verifies the result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from pathlib import Path

from wearer.common.home import Home
from wearer.common.progress import ProgressReporter
from wearer.common.text import normalize_text
from wearer.formats.model import ModelMetadata
from wearer.formats.records import LabeledSegment, Person, Recording, RowRange
from wearer.services.detection import Detection, PersonSearch
from wearer.services.editing import check_not_enrolling, close_recordings, edit_archive, inspect_archive
from wearer.services.fitting import list_training_segments
from wearer.services.models import prepare_replacement
from wearer.storage.archive import Archive, DamagedRecordingError
from wearer.storage.edits import stage_cut
from wearer.storage.outbox import PendingOperationError
from wearer_models.core.errors import WearerError


@dataclass(frozen=True)
class DeletionPlan:
    """What forgetting the person called `name` deletes."""

    name: str
    person: Person | None
    """None if the name is lost, and only models and damaged files can still contain the person."""
    search: PersonSearch | None
    cut_detections: bool
    segments: Sequence[LabeledSegment] = ()
    detections: Sequence[Detection] = ()
    unsearched: Sequence[Recording] = ()
    model_ids: Sequence[str] = ()
    paths: Sequence[Path] = ()
    """The damaged and unreadable files that may contain the person."""
    history_count: int = 0

    def get_cuts(self) -> dict[str, list[RowRange]]:
        """Return the row ranges to delete from each recording, by id."""
        cuts = defaultdict(list)
        for segment in self.segments:
            cuts[segment.recording.id].append(segment.label.rows)
        for detection in self.detections if self.cut_detections else ():
            cuts[detection.recording_id].append(detection.rows)
        return dict(cuts)


@dataclass(frozen=True)
class DeletionResult:
    plan: DeletionPlan
    """The plan as it was executed."""
    successor: ModelMetadata | None
    """The model that replaces the active one."""
    remains: Sequence[str]
    """What may still contain the person, each with the remedy. The deletion succeeded only if this is empty."""


def plan_deletion(
    home: Home, name: str, progress: ProgressReporter, *, search: bool = True, cut_detections: bool = False
) -> DeletionPlan:
    """Plan to forget the person called `name`. With `cut_detections`, raise `WearerError` if no search is possible."""
    name = normalize_text(name, "a name")
    with inspect_archive(home, progress) as archive:
        archive.reconcile_files()
        person = archive.find_person(name)
        person_search = PersonSearch(person) if search or cut_detections else None
        plan = DeletionPlan(person.name if person else name, person, person_search, cut_detections)
        plan = _update_plan(archive, plan, progress)
        if not plan.model_ids and not _find_files_containing(plan.paths, name):
            archive.get_person(name)
        return plan


def _update_plan(archive: Archive, plan: DeletionPlan, progress: ProgressReporter) -> DeletionPlan:
    """Return `plan` for the current state of `archive`."""
    if search := plan.search:
        detections, unsearched = search.search_archive(archive, progress)
        plan = replace(plan, detections=detections, unsearched=unsearched)
        if plan.cut_detections and unsearched and not search.has_model:
            raise WearerError(
                f"could not search the unlabelled recordings, because no model or labelled recording contains "
                f"{plan.name}, so nothing was changed. Label a recording of them, delete those recordings with "
                "`wearer delete --unlabelled`, or leave out --unlabelled to keep them"
            )
    segments = [LabeledSegment(r, label) for r in archive.list_recordings() for label in r.labels]
    plan = replace(plan, segments=[segment for segment in segments if segment.label.person == plan.person])
    cuts, other_ids = plan.get_cuts(), {person.id for person in archive.list_people() if person != plan.person}

    def is_model_affected(metadata: ModelMetadata) -> bool:
        """A person without a row may be this one, and the deleted rows may have had another label."""
        return not other_ids.issuperset(metadata.person_ids) or any(
            segment.start < stop and start < segment.stop
            for segment in metadata.training_segments
            for start, stop in cuts.get(segment.recording_id, ())
        )

    shared_ids = {segment.recording.id for segment in segments if _is_inseparable(segment.recording, plan.person)}
    quarantined = [
        path for path in archive.home.list_files(archive.home.damaged) if path.stem in cuts.keys() - shared_ids
    ]
    return replace(
        plan,
        model_ids=[
            metadata.id for metadata in archive.models.list_metadata(lambda _: None) if is_model_affected(metadata)
        ],
        paths=sorted({*archive.list_unattributable_files(), *quarantined}),
        history_count=len(archive.list_history(person_id=plan.person.id)) if plan.person else 0,
    )


def _is_inseparable(recording: Recording, person: Person | None) -> bool:
    """Return whether `recording` contains `person` and others, and cannot be cut."""
    return recording.form == "damaged" and person in recording.people and len(recording.people) > 1


def forget_person(home: Home, plan: DeletionPlan, progress: ProgressReporter) -> DeletionResult:
    """Close the open recordings, compute `plan` again, execute it in one transaction, and search for what remains."""
    with edit_archive(home, progress) as archive:
        if plan.person and plan.person not in archive.list_people():
            raise WearerError(f"another command has renamed or forgotten {plan.name}, so nothing was changed")
        open_recordings = archive.list_recordings(form="open", measure_journals=False)
        close_recordings(archive, open_recordings)
        closed = {r.id: r for r in archive.list_recordings(measure_journals=False) if r.form != "open"}
        plan = _update_plan(archive, plan, progress)
        plan = replace(plan, detections=[d for d in plan.detections if d.recording_id in closed])
        check_not_enrolling(home, (closed[recording_id] for recording_id in plan.get_cuts().keys() & closed.keys()))
        successor, remains = _execute_plan(archive, plan, progress)
    if plan.cut_detections:
        remains += [
            f"the recording {r.id} could not be searched; `wearer delete {r.id}` deletes it" for r in plan.unsearched
        ]
        end_rows = {
            (recording.id, closed[recording.id].samples) for recording in open_recordings if recording.id in closed
        }
        if any((detection.recording_id, detection.rows[1]) in end_rows for detection in plan.detections):
            remains += _find_continuations(home, closed.keys())
    return DeletionResult(plan, successor, [*remains, *_verify_deletion(home, plan)])


def _execute_plan(
    archive: Archive, plan: DeletionPlan, progress: ProgressReporter
) -> tuple[ModelMetadata | None, list[str]]:
    """Return the successor of the active model, and a description of each recording that could not be cut."""
    cuts, staged_cuts = plan.get_cuts(), {}
    planned_labels = {r.id: r.labels for r in archive.list_recordings(measure_journals=False) if r.id in cuts}
    remaining_segments = [s for s in list_training_segments(archive) if s.label.person != plan.person]
    replacement = prepare_replacement(archive, list(plan.model_ids), remaining_segments, progress)
    for recording in archive.list_recordings(measure_journals=False):
        if recording.id in cuts and recording.form != "damaged" and recording.get_ranges_outside(cuts[recording.id]):
            try:
                staged_cuts[recording.id] = stage_cut(archive, recording, cuts[recording.id])
            except DamagedRecordingError as error:
                archive.warn(archive.quarantine_file(error))
    successor, remains = None, []
    # `_verify_deletion` reports the file operations that are still pending.
    with suppress(PendingOperationError), archive.begin_transaction() as transaction:
        successor = replacement.apply_changes(archive)
        transaction.clear_study_cache()
        for path in plan.paths:
            transaction.delete_file(path)
        # An import labels without the edit lock, so the labels are read again.
        for recording in archive.list_recordings(measure_journals=False):
            other_labels = tuple(label for label in recording.labels if label.person != plan.person)
            if planned_labels.get(recording.id, recording.labels) != recording.labels:
                raise WearerError(f"another command has labelled the recording {recording.id}, so nothing was changed")
            if recording.id in staged_cuts:
                transaction.save_recording(*staged_cuts[recording.id], samples_changed=True)
            elif other_labels and (other_labels != recording.labels or recording.id in cuts):
                remains.append(
                    f"the damaged recording {recording.id} contains other people too, and cannot be cut; "
                    f"`wearer delete {recording.id}` deletes it"
                )
                transaction.save_recording(replace(recording, labels=other_labels))
            elif other_labels != recording.labels or recording.id in cuts:
                transaction.delete_recording(recording.id)
        if plan.person:
            transaction.delete_person(plan.person)
    return successor, remains


def _find_continuations(home: Home, searched_ids: Iterable[str]) -> list[str]:
    """Describe the recordings that the daemon has begun since the search."""
    with Archive(home) as archive:
        new_ids = {recording.id for recording in archive.list_recordings() if not recording.labels}.difference(
            searched_ids
        )
    return [
        f"they still wore the headset, and the daemon went on recording as {recording_id}; "
        f"run `wearer pause`, then `wearer delete {recording_id}`"
        for recording_id in sorted(new_ids)
    ]


def _verify_deletion(home: Home, plan: DeletionPlan) -> Iterator[str]:
    """Describe each file that should be gone or replaced, or that contains the person's id."""
    with Archive(home) as archive:
        paths = {path for path in archive.list_pending_paths() if path.exists()}
        deleted_ids = plan.get_cuts().keys() - {r.id for r in archive.list_recordings(measure_journals=False)}
    # No connection is open here, because closing another descriptor of the catalogue would release its locks.
    files = [path for directory in (home.recordings, home.models, home.damaged) for path in home.list_files(directory)]
    paths.update(
        path for path in files if path.stem in deleted_ids or path.stem in plan.model_ids or path in plan.paths
    )
    if plan.person:
        catalogue_paths = [home.catalogue, home.catalogue.with_name(f"{home.catalogue.name}-wal")]
        named_paths = [path for path in files if path.suffix not in (".parquet", ".journal")]
        paths.update(_find_files_containing([*catalogue_paths, *named_paths], plan.person.id))
    for path in sorted(paths):
        yield f"{path} could not be changed yet; close any program that uses it, and run `wearer check`"


def _find_files_containing(paths: Iterable[Path], text: str) -> list[Path]:
    matches = []
    for path in paths:
        with suppress(FileNotFoundError, IsADirectoryError):
            if text.encode() in path.read_bytes():
                matches.append(path)
    return matches
