"""The `StudyExecutor` that reads files, runs jobs in parallel, and skips the jobs whose results are cached."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from wearer.common.home import Home
from wearer.common.progress import ProgressReporter
from wearer.common.text import fold_name, format_duration
from wearer.services.evaluation.cache import StudyCache, compute_key, load_result, save_result
from wearer.services.evaluation.cluster import use_cluster_backend
from wearer.services.evaluation.inputs import StudyInput
from wearer_models.core.arrays import ArrayMap
from wearer_models.core.errors import WearerError
from wearer_models.studies.executor import Extractor, ExtractorJob, ResultLoader, StudyRecording, Task
from wearer_models.studies.extractors import DurationExtractor
from wearer_models.studies.splits import SegmentMetadata, assign_test_split

NO_APP = "(no app)"


class CachingExecutor:
    """Runs extractors in `job_count` local processes (-1: one per core), and tasks there or on the Dask `client`."""

    def __init__(
        self, home: Home, inputs: list[StudyInput], seed: int, job_count: int, client: Any, progress: ProgressReporter
    ) -> None:
        self.seed, self._inputs, self._cache = seed, inputs, StudyCache(home)
        self._job_count, self._client, self._progress = job_count, client, progress
        person_indexes, self.person_names = _index_names(item.user for item in inputs)
        if len(self.person_names) < 2:
            raise WearerError(f"a study needs recordings of two or more people, but all are of {self.person_names[0]}")
        app_indexes, app_names = _index_names(item.details.app or NO_APP for item in inputs)
        segments = [
            SegmentMetadata(person_index, app_names[app_index], item.details.role, item.recording_key)
            for person_index, app_index, item in zip(person_indexes, app_indexes, inputs, strict=True)
        ]
        loaders = self._extract_inputs("Reading recordings", [(item, DurationExtractor()) for item in inputs])
        recordings = []
        for index, is_test in enumerate(assign_test_split(segments)):
            (person_index, app, *_), details = segments[index], inputs[index].details
            durations = loaders[index]()
            is_left = (details.dominant_hand or "").casefold().startswith("l")
            recordings.append(
                StudyRecording(
                    index,
                    person_index,
                    app,
                    is_test,
                    float(durations["duration_s"]),
                    details.setting,
                    is_left,
                    float(durations["gap_duration_s"]),
                    inputs[index].is_from_other_dataset,
                )
            )
        self.recordings: Sequence[StudyRecording] = recordings
        self._dataset_key = compute_key(seed, recordings, [item.fingerprint for item in inputs])

    def run_extractors(self, description: str, jobs: Sequence[ExtractorJob]) -> list[ResultLoader]:
        return self._extract_inputs(description, [(self._inputs[item.index], extractor) for item, extractor in jobs])

    def run_tasks(self, description: str, tasks: Sequence[Task]) -> list[ResultLoader]:
        paths = [self._cache.get_path(self._dataset_key, task.key) for task in tasks]
        pending = _find_uncached_jobs(paths, tasks)
        calls = (delayed(_run_task)(index, task.prepare()) for index, (_, task) in enumerate(pending))
        with use_cluster_backend(self._client) if self._client else nullcontext():
            results = _run_parallel(calls, -1 if self._client else self._job_count, batch_size=1)
            for index, result in self._track_results(results, description, len(pending), len(set(paths))):
                save_result(pending[index][0], result)
        return [partial(load_result, path) for path in paths]

    def _extract_inputs(self, description: str, jobs: Sequence[tuple[StudyInput, Extractor]]) -> list[ResultLoader]:
        paths = [self._cache.get_path(item.fingerprint, repr(extractor)) for item, extractor in jobs]
        pending = _find_uncached_jobs(paths, jobs)
        calls = (delayed(_run_extractor)(path, *job) for path, job in pending)
        results = _run_parallel(calls, self._job_count, batch_size="auto")
        list(self._track_results(results, description, len(pending), len(set(paths))))
        return [partial(load_result, path) for path in paths]

    def _track_results[T](self, results: Iterable[T], description: str, job_count: int, path_count: int) -> Iterator[T]:
        """Yield `results` with progress, then report the totals. No worker starts if `job_count` is 0."""
        start_time_s = time.monotonic()
        if job_count:
            yield from self._progress.track_items(results, description, job_count)
        duration, cached_count = format_duration(time.monotonic() - start_time_s), path_count - job_count
        self._progress.report_message(f"{description}: {job_count} done in {duration}, {cached_count} from the cache")


def _run_parallel(calls: Iterable[object], job_count: int, batch_size: int | str) -> Iterator[Any]:
    # Without `max_nbytes=None`, joblib would write features to a temporary directory outside the home.
    yield from Parallel(job_count, return_as="generator_unordered", batch_size=batch_size, max_nbytes=None)(calls)


def _index_names(names: Iterable[str]) -> tuple[list[int], list[str]]:
    """Return the index of each of `names`, ignoring case, and the first spelling of each index."""
    entries: dict[str, tuple[int, str]] = {}
    indexes = [entries.setdefault(fold_name(name), (len(entries), name))[0] for name in names]
    return indexes, [name for _, name in entries.values()]


def _find_uncached_jobs[T](paths: Sequence[Path], jobs: Sequence[T]) -> list[tuple[Path, T]]:
    """Return the distinct `(path, job)` pairs whose path does not exist."""
    pending = [(path, job) for path, job in dict(zip(paths, jobs, strict=True)).items() if not path.exists()]
    # Interleaving short and long jobs makes the elapsed time an unbiased predictor of the remaining time.
    random.Random(0).shuffle(pending)
    return pending


def _run_extractor(path: Path, study_input: StudyInput, extractor: Extractor) -> None:
    save_result(path, extractor(study_input.read_samples()))


def _run_task(index: int, function: Callable[[], ArrayMap]) -> tuple[int, ArrayMap]:
    return index, function()
