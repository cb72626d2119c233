"""Training and test splits of recordings and blocks. Blocks are never shuffled: adjacent blocks are correlated."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wearer_models.core.errors import WearerError
from wearer_models.studies.executor import StudyRecording


class SegmentMetadata(NamedTuple):
    """The attributes that determine a segment's split. Segments of one recording have the same `recording_key`."""

    person_index: int
    app: str
    role: str | None
    recording_key: str


class BlockRange(NamedTuple):
    """The blocks `start:stop` of one recording."""

    recording_index: int
    start: int
    stop: int


type BlockRanges = tuple[BlockRange, ...]


def assign_test_split(segments: Sequence[SegmentMetadata]) -> list[bool]:
    """Return for each of `segments`, which are in chronological order, whether it belongs to the test split.

    An explicit role takes precedence. A segment without a role is enrollment if its person has the role "test", and a
    test if they have only the role "enrol". If a person has no roles, their first recording of each app is enrollment;
    if that leaves no test, the later half of their recordings is the test split.
    """
    segments_by_person = defaultdict(list)
    for segment in segments:
        segments_by_person[segment.person_index].append(segment)
    tests = set()
    for person_index, person_segments in segments_by_person.items():
        roles = {segment.role for segment in person_segments}
        if "test" in roles or "enrol" in roles:
            test_role = "test" if "test" in roles else None
            test_keys = [segment.recording_key for segment in person_segments if segment.role == test_role]
        else:
            first_keys = {segment.app: segment.recording_key for segment in reversed(person_segments)}
            keys = list(dict.fromkeys(segment.recording_key for segment in person_segments))
            test_keys = [key for key in keys if key not in first_keys.values()] or keys[(len(keys) + 1) // 2 :]
        tests |= {(person_index, key) for key in test_keys}
    return [(segment.person_index, segment.recording_key) in tests for segment in segments]


def get_person_indexes(recordings: Iterable[StudyRecording]) -> list[int]:
    return sorted({recording.person_index for recording in recordings})


def filter_by_people(recordings: Iterable[StudyRecording], *person_indexes: int) -> list[StudyRecording]:
    return [recording for recording in recordings if recording.person_index in person_indexes]


def split_recordings(recordings: Sequence[StudyRecording]) -> tuple[list[StudyRecording], list[StudyRecording]]:
    """Return the enrollment recordings, and the test recordings of the enrolled people."""
    enrollment = [recording for recording in recordings if not recording.is_test]
    enrolled_people = get_person_indexes(enrollment)
    tests = [recording for recording in filter_by_people(recordings, *enrolled_people) if recording.is_test]
    if len(enrolled_people) < 2 or not tests:
        raise WearerError(
            "this study needs two or more enrolled people, and a further recording of at least one of them as a test; "
            f"found {len(enrolled_people)} enrolled people and {len(tests)} test recordings"
        )
    return enrollment, tests


def partition_ranges(ranges: Sequence[BlockRange], part_count: int) -> list[BlockRanges]:
    """Split the concatenation of `ranges` into `part_count` contiguous parts, whose lengths differ by at most 1.

    >>> partition_ranges([BlockRange(0, 0, 3), BlockRange(1, 0, 1)], 2)[1]
    (BlockRange(recording_index=0, start=2, stop=3), BlockRange(recording_index=1, start=0, stop=1))
    """
    end_offsets = np.cumsum([stop - start for _, start, stop in ranges]).tolist()
    parts = []
    for part_index in range(part_count):
        part_start, part_stop = (end_offsets[-1] * index // part_count for index in (part_index, part_index + 1))
        overlaps = [
            BlockRange(recording_index, max(start, stop - end + part_start), min(stop, stop - end + part_stop))
            for (recording_index, start, stop), end in zip(ranges, end_offsets, strict=True)
        ]
        parts.append(tuple(overlap for overlap in overlaps if overlap.start < overlap.stop))
    return parts


def hold_out_parts(
    partitions: Sequence[list[BlockRanges]], held_out_indexes: Sequence[int]
) -> tuple[BlockRanges, tuple[BlockRanges, ...]]:
    """Return the training ranges and the test parts of the fold that holds out `partitions[i][held_out_indexes[i]]`."""
    pairs = list(zip(partitions, held_out_indexes, strict=True))
    training_parts = (part for parts, index in pairs for part in parts[:index] + parts[index + 1 :])
    return tuple(blocks for part in training_parts for blocks in part), tuple(parts[index] for parts, index in pairs)
