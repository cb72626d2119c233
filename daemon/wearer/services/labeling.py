"""Labels ranges of recordings: plans that are checked against the model, their commit, and its reversal."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from wearer.common.home import Home
from wearer.common.progress import SILENT_PROGRESS, ProgressReporter
from wearer.common.text import fold_name
from wearer.config.settings import load_settings
from wearer.formats.duration import RecordingClock
from wearer.formats.records import LabeledSegment, Person, Recording, RowRange, create_person
from wearer.services.consistency import describe_conflict
from wearer.services.editing import check_not_enrolling, close_recordings, edit_archive, inspect_archive
from wearer.services.fitting import extend_model, fit_model, get_segment_key, list_training_segments
from wearer.services.models import ModelReplacement, find_active_model, prepare_replacement, store_model
from wearer.storage.archive import Archive
from wearer.storage.edits import apply_label
from wearer.storage.models import NamedModel
from wearer_models.core.clock import StreamClock
from wearer_models.core.errors import WearerError

_MIN_NAME_SIMILARITY = 0.7


@dataclass(frozen=True)
class LabelPlan:
    """The label `person` for `rows` of `recording`, which holds the labels at the time of planning."""

    recording: Recording
    rows: RowRange
    start_s: float
    stop_s: float
    person: Person | None
    """None clears the labels."""
    is_new_person: bool = False
    similar_name: str | None = None
    """For a new person, an existing name of which theirs may be a misspelling."""
    conflict: str | None = None
    """A sentence that says how the model contradicts the label."""


@dataclass(frozen=True)
class LabelChange:
    """A committed change: the recordings before and after it, and the active model before and after it."""

    previous_recordings: Sequence[Recording]
    recordings: Sequence[Recording]
    deleted_people: Sequence[Person]
    previous_model_id: str | None
    model_id: str | None


def plan_label(
    home: Home,
    recording_id: str,
    name: str | None,
    start_s: float = 0.0,
    end_s: float = math.inf,
    progress: ProgressReporter = SILENT_PROGRESS,
    *,
    check_model: bool = True,
) -> LabelPlan:
    """Close the recording, and plan the label `name` from `start_s` to `end_s`. None clears the labels there."""
    with inspect_archive(home, progress) as archive:
        recording = archive.get_recording(recording_id)
        check_not_enrolling(home, [recording])
        close_recordings(archive, [recording])
        recording = archive.get_recording(recording.id)
        plan = LabelPlan(recording, *_find_range(archive, recording, start_s, end_s), None)
        if name is None:
            return plan
        person = archive.find_person(name)
        if check_model and recording.form != "damaged":
            plan = replace(plan, conflict=describe_conflict(archive, person, [(recording, plan.rows)]))
        if person:
            return replace(plan, person=person)
        names_by_key = {fold_name(other.name): other.name for other in archive.list_people()}
        matches = get_close_matches(fold_name(name), names_by_key, 1, _MIN_NAME_SIMILARITY)
        similar_name = names_by_key[matches[0]] if matches else None
        return replace(plan, person=create_person(name), is_new_person=True, similar_name=similar_name)


def _find_range(archive: Archive, recording: Recording, start_s: float, end_s: float) -> tuple[RowRange, float, float]:
    """Return the rows between two stream times, which include gaps, and the label's times, which exclude them."""
    if (start_s, end_s) == (0.0, math.inf):
        return (0, recording.samples), 0.0, recording.seconds
    timestamps = np.concatenate([np.empty(0), *(batch.time for batch in archive.read_samples(recording))])
    times_s = StreamClock().convert_timestamps(timestamps)
    start, stop = np.searchsorted(times_s, [start_s, end_s]).tolist()
    if start >= stop or np.isnan([start_s, end_s]).any():
        raise WearerError(
            f"the recording {recording.id} is {recording.seconds:.1f} s long, "
            f"and has no samples from {start_s:g} s to {end_s:g} s"
        )
    start_s, end_s = np.interp([start_s, end_s], times_s, RecordingClock().convert_timestamps(timestamps)).tolist()
    return (start, stop), start_s, end_s


def commit_labels(
    home: Home, plans: Sequence[LabelPlan], progress: ProgressReporter = SILENT_PROGRESS, *, retrain: bool = False
) -> LabelChange:
    """Apply `plans` in one transaction. With `retrain`, it also activates a model that is trained on them.

    Raise `WearerError` if the samples or labels of a recording have changed since it was planned.
    """
    with edit_archive(home, progress) as archive:
        previous = {plan.recording.id: _reload_recording(archive, plan.recording) for plan in plans}
        labeled, people_by_key = dict(previous), dict[str, Person]()
        for plan in plans:
            person = plan.person and people_by_key.setdefault(
                fold_name(plan.person.name), _reload_person(archive, plan)
            )
            recording = labeled[plan.recording.id]
            labeled[recording.id] = apply_label(recording, person, plan.rows, plan.start_s, plan.stop_s)
        previous_model_id = archive.models.get_active_id()
        model = _train_model(archive, list(labeled.values())) if retrain else None
        if model and (missing := [person for person in people_by_key.values() if person not in model.people]):
            raise WearerError(f"the range has no usable block from which to learn {missing[0].name}")
        with archive.begin_transaction():
            deleted_people = _save_labels(archive, list(previous.values()), list(labeled.values()), ())
            if model:
                store_model(archive, model)
        model_id = archive.models.get_active_id()
    return LabelChange(list(previous.values()), list(labeled.values()), deleted_people, previous_model_id, model_id)


def undo_labels(home: Home, change: LabelChange, progress: ProgressReporter = SILENT_PROGRESS) -> None:
    """Restore the labels, people and active model from before `change`, unless its recordings have changed since."""
    with edit_archive(home, progress) as archive:
        people = {*archive.list_people(), *change.deleted_people}
        if any(not people.issuperset(recording.people) for recording in change.previous_recordings):
            raise WearerError("a person of the previous labels was renamed or forgotten, so nothing was changed")
        is_latest = change.model_id == archive.models.get_active_id()
        fallback_id = change.previous_model_id if is_latest else None
        revert_labels(archive, change.recordings, change.previous_recordings, fallback_id, progress)


def revert_labels(
    archive: Archive,
    recordings: Sequence[Recording],
    reverted_recordings: Sequence[Recording],
    fallback_model_id: str | None,
    progress: ProgressReporter,
) -> None:
    """Give `recordings` the labels of `reverted_recordings`, and delete the models trained on the removed labels.

    If that deletes the active model, `fallback_model_id` replaces it if it still exists, and otherwise a new model.
    """
    for recording in recordings:
        _reload_recording(archive, recording)
    segments = _list_segments_after(archive, reverted_recordings)
    removed_keys = {get_segment_key(LabeledSegment(r, label)) for r in recordings for label in r.labels}
    removed_keys -= set(map(get_segment_key, segments))
    models = archive.models.list_metadata(archive.warn)
    deleted_ids = [metadata.id for metadata in models if not removed_keys.isdisjoint(metadata.training_segments)]
    has_fallback = fallback_model_id in {metadata.id for metadata in models}.difference(deleted_ids)
    if has_fallback:
        replacement = ModelReplacement(deleted_ids, None)
    else:
        replacement = prepare_replacement(archive, deleted_ids, segments, progress)
    with archive.begin_transaction() as transaction:
        if has_fallback:
            transaction.activate_model(fallback_model_id)
        replacement.apply_changes(archive)
        _save_labels(archive, recordings, reverted_recordings, deleted_ids)


def _reload_recording(archive: Archive, planned: Recording) -> Recording:
    """Return the current row of `planned`. Its journal may have been compacted, but nothing else may differ."""
    current = archive.find_recording(planned.id)
    if not current or (current.samples, current.labels) != (planned.samples, planned.labels):
        raise WearerError(f"another command has changed the recording {planned.id}, so nothing was changed")
    return current


def _reload_person(archive: Archive, plan: LabelPlan) -> Person:
    assert plan.person
    person = archive.find_person(plan.person.name)
    if not plan.is_new_person and person != plan.person:
        raise WearerError(f"another command has renamed or forgotten {plan.person.name}, so nothing was changed")
    return person or plan.person


def _list_segments_after(archive: Archive, changed_recordings: Sequence[Recording]) -> list[LabeledSegment]:
    changed_by_id = {recording.id: recording for recording in changed_recordings}
    recordings = [changed_by_id.get(r.id, r) for r in archive.list_recordings(measure_journals=False)]
    return list_training_segments(archive, recordings)


def _train_model(archive: Archive, labeled_recordings: Sequence[Recording]) -> NamedModel:
    segments = _list_segments_after(archive, labeled_recordings)
    if base := find_active_model(archive):
        return extend_model(archive, base, segments)
    return fit_model(archive, load_settings(archive.home).create_recipe(), segments).model


def _save_labels(
    archive: Archive, previous: Sequence[Recording], changed: Sequence[Recording], deleted_model_ids: Sequence[str]
) -> list[Person]:
    """Store the labels of `changed`. Delete and return the people of `previous` whom no label or model refers to."""
    with archive.begin_transaction() as transaction:
        for old, new in zip(previous, changed, strict=True):
            current = _reload_recording(archive, old)
            for person in new.people:
                if archive.find_person(person.name) not in (None, person):
                    raise WearerError(f"another command has added {person.name}, so nothing was changed")
                transaction.save_person(person)
            transaction.save_recording(replace(current, labels=new.labels, enrolment=new.enrolment))
        used_ids = {person.id for r in archive.list_recordings(measure_journals=False) for person in r.people}
        for metadata in archive.models.list_metadata(archive.warn):
            used_ids.update(() if metadata.id in deleted_model_ids else metadata.person_ids)
        unused_people = list({person for r in previous for person in r.people if person.id not in used_ids})
        if not deleted_model_ids:  # Otherwise their history comes from the models that are being reverted.
            unused_people = [person for person in unused_people if not archive.list_history(person_id=person.id)]
        for person in unused_people:
            transaction.delete_person(person)
    return unused_people
