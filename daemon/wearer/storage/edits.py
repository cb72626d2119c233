"""Labeling, renaming, deleting and cutting. Each change joins an enclosing transaction, if there is one."""

from collections.abc import Iterable, Iterator, Sequence
from copy import replace

import numpy as np

from wearer.common.text import normalize_text
from wearer.formats.duration import RecordingClock
from wearer.formats.records import Label, Person, Recording, RowRange
from wearer.storage.archive import Archive
from wearer.storage.staging import StagedTable, stage_table
from wearer_models.core.arrays import Float64Array
from wearer_models.core.clock import StreamClock
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples
lazy from wearer.formats import tables


def compute_elapsed_times(
    batches: Iterable[Samples], clock_type: type[StreamClock | RecordingClock] = StreamClock
) -> Float64Array:
    """Return the time of each sample in seconds since the first: by default with gaps, like the `t` of events."""
    clock = clock_type()
    return np.concatenate([np.empty(0), *(clock.convert_timestamps(batch.time) for batch in batches)])


def apply_label(recording: Recording, person: Person | None, rows: RowRange, start_s: float, end_s: float) -> Recording:
    """Return a copy of `recording` in which `rows` are labeled `person`, or unlabeled if `person` is None."""
    start, stop = rows
    labels = [Label(person, start, stop, max(start_s, 0.0), min(end_s, recording.seconds))] if person else []
    for label in recording.labels:
        if label.start < start:
            labels.append(replace(label, stop=min(label.stop, start), stop_s=min(label.stop_s, start_s)))
        if label.stop > stop:
            labels.append(replace(label, start=max(label.start, stop), start_s=max(label.start_s, end_s)))
    return replace(recording, labels=tuple(sorted(labels, key=lambda label: label.start)))


def rename_person(archive: Archive, old_name: str, new_name: str) -> Person:
    with archive.begin_transaction() as transaction:
        person = replace(archive.get_person(old_name), name=normalize_text(new_name, "a name"))
        if (other := archive.find_person(new_name)) and other.id != person.id:
            raise WearerError(f"another person is already called {other.name}; to merge two people, use `wearer label`")
        transaction.save_person(person)
        for recording in archive.list_recordings(measure_journals=False):
            if person in recording.people:  # Its sidecar contains the old name.
                transaction.save_recording(recording)
    return person


def delete_recordings(archive: Archive, recordings: Iterable[Recording]) -> None:
    with archive.begin_transaction() as transaction:
        for recording in recordings:
            transaction.delete_recording(recording.id)


def stage_cut(archive: Archive, recording: Recording, cuts: Sequence[RowRange]) -> tuple[Recording, StagedTable]:
    """Stage the table of `recording` without the rows `cuts`, and return it with the updated recording.

    The cuts must not overlap, and each label must lie entirely inside one cut or outside all of them.
    """

    def read_remaining_batches() -> Iterator[Samples]:
        for start, stop in recording.get_ranges_outside(cuts):
            yield from archive.read_samples(recording, start, stop)

    staged = stage_table(archive.home, read_remaining_batches)
    times_s = compute_elapsed_times(tables.read_parquet(staged.path), RecordingClock)
    labels = []
    for label in recording.labels:
        if not any(start <= label.start < stop for start, stop in cuts):
            offset = sum(stop - start for start, stop in cuts if stop <= label.start)
            start, stop = label.start - offset, label.stop - offset
            labels.append(Label(label.person, start, stop, float(times_s[start]), float(times_s[stop - 1])))
    return staged.summary.update_recording(replace(recording, labels=tuple(labels))), staged
