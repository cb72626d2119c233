"""Labeled segments as a sequence that loads one at a time, so that memory does not grow with the archive."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple, overload

import numpy as np

from wearer.formats.records import LabeledSegment, Person
from wearer.storage.archive import Archive, DamagedRecordingError
from wearer.storage.feature_cache import load_features
from wearer_models.core.protocols import EnrollmentSegment, Recipe
from wearer_models.evaluation.splits import find_usable_blocks

MAX_SAMPLE_S = 600.0
"""The usable seconds per person in `TrainingSet.select_sample`."""
_MAX_SAMPLE_SEGMENTS = 10


class TrainingEntry(NamedTuple):
    segment: LabeledSegment
    person_index: int
    usable_s: float = math.nan
    max_usable_s: float = math.inf
    """Only an excerpt with this many usable seconds is loaded, from the middle of the segment."""


@dataclass(frozen=True)
class TrainingSet(Sequence[EnrollmentSegment]):
    """The features of `entries`, read from the cache at each access. The caller holds the edit lock."""

    archive: Archive
    recipe: Recipe
    entries: Sequence[TrainingEntry]

    @classmethod
    def from_segments(
        cls, archive: Archive, recipe: Recipe, segments: Iterable[LabeledSegment], people: list[Person]
    ) -> TrainingSet:
        """Return the set of the usable `segments`. New people are appended to `people`, which defines the indexes."""
        indexes_by_id = {person.id: index for index, person in enumerate(people)}
        entries = []
        for segment in segments:
            person, recording = segment.label.person, segment.recording
            try:
                features = load_features(archive, recipe, recording, segment.label.rows)
            except DamagedRecordingError as error:
                archive.warn(f"left out: {archive.quarantine_file(error)}")
                continue
            if not (block_count := int(find_usable_blocks(recipe, features).sum())):
                archive.warn(f"left out: a labelled segment of the recording {recording.id} has no usable block")
                continue
            if person.id not in indexes_by_id:
                indexes_by_id[person.id] = len(people)
                people.append(person)
            entries.append(TrainingEntry(segment, indexes_by_id[person.id], block_count * recipe.hop_s))
        return cls(archive, recipe, entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[EnrollmentSegment]:
        return map(self.load_entry, self.entries)

    @overload
    def __getitem__(self, index: int) -> EnrollmentSegment: ...
    @overload
    def __getitem__(self, index: slice) -> TrainingSet: ...
    def __getitem__(self, index: int | slice) -> EnrollmentSegment | TrainingSet:
        if isinstance(index, slice):
            return replace(self, entries=self.entries[index])
        return self.load_entry(self.entries[index])

    def load_entry(self, entry: TrainingEntry) -> EnrollmentSegment:
        features = load_features(self.archive, self.recipe, entry.segment.recording, entry.segment.label.rows)
        if entry.usable_s > entry.max_usable_s:
            rows = np.flatnonzero(find_usable_blocks(self.recipe, features))
            block_count = math.ceil(entry.max_usable_s / self.recipe.hop_s)
            rows = rows[(len(rows) - block_count) // 2 :][:block_count]
            features = features[np.arange(rows[0], rows[-1] + 1)]  # A slice would keep the whole segment in memory.
        return EnrollmentSegment(entry.person_index, features)

    def group_entries(self) -> dict[int, list[TrainingEntry]]:
        """Return the entries by person index."""
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.person_index].append(entry)
        return groups

    def select_sample(self) -> TrainingSet:
        """Return at most `MAX_SAMPLE_S` of each person, as excerpts of evenly spaced segments."""
        sample = []
        for entries in self.group_entries().values():
            if sum(entry.usable_s for entry in entries) > MAX_SAMPLE_S:
                indexes = np.linspace(0, len(entries) - 1, min(len(entries), _MAX_SAMPLE_SEGMENTS)).round()
                entries = [entries[int(index)] for index in indexes]
                fraction = MAX_SAMPLE_S / sum(entry.usable_s for entry in entries)
                entries = [entry._replace(max_usable_s=fraction * entry.usable_s) for entry in entries]
            sample += entries
        return replace(self, entries=sample)
