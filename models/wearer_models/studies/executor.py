"""The interface between a study and its executor. It identifies people and recordings by index, never by name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from wearer_models.core.arrays import ArrayMap
from wearer_models.core.samples import Samples
from wearer_models.studies.report import StudyReport

type ResultLoader = Callable[[], ArrayMap]
"""Loads a result on demand, so that a study does not keep all results in memory."""


@dataclass(frozen=True)
class StudyRecording:
    """One contiguous segment of one person. `index` is its position in `StudyExecutor.recordings`."""

    index: int
    person_index: int
    app: str
    is_test: bool
    duration_s: float
    setting: str | None = None
    is_left_handed: bool = False
    gap_duration_s: float = 0.0
    """The part of `duration_s` by which intervals between samples exceed `extractors.MAX_INTERVAL_S`."""
    is_from_other_dataset: bool = False

    @property
    def tracked_duration_s(self) -> float:
        return self.duration_s - self.gap_duration_s


class Extractor(Protocol):
    """A pure function of one recording's samples. It always runs locally, and its `repr` is its cache key."""

    def __call__(self, batches: Iterable[Samples]) -> ArrayMap: ...


type ExtractorJob = tuple[StudyRecording, Extractor]


@dataclass(frozen=True)
class Task:
    """One fit with its predictions: the unit of caching, resumption and distribution to workers."""

    key: str
    """The cache key: equal for tasks that give equal results on the same recordings."""
    prepare: Callable[[], Callable[[], ArrayMap]]
    """Loads the features when the task is dispatched. Only the callable that it returns is sent to a worker."""


class StudyExecutor(Protocol):
    """Runs jobs and returns one loader for each, in order. `description` labels their progress."""

    recordings: Sequence[StudyRecording]
    seed: int

    def run_extractors(self, description: str, jobs: Sequence[ExtractorJob]) -> list[ResultLoader]: ...

    def run_tasks(self, description: str, tasks: Sequence[Task]) -> list[ResultLoader]: ...


class Study(Protocol):
    def run(self, executor: StudyExecutor) -> StudyReport: ...
