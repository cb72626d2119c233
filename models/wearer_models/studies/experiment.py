"""Block classification experiments, as in both papers: fit a classifier on some blocks and take votes of the others.

A study first requests all its accuracies. `ExperimentPlan.run_experiments` then fits each distinct classifier once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from wearer_models.backends.classifier import ClassifierConfig, FeatureMatrix
from wearer_models.core.arrays import ArrayMap, Float64Array, IndexArray
from wearer_models.core.features import Features
from wearer_models.core.protocols import Recipe
from wearer_models.decision.majority import find_majority
from wearer_models.evaluation.splits import MIN_CLIP_FRACTION
from wearer_models.evaluation.trials import NO_PERSON
from wearer_models.studies.estimates import Estimate, estimate_mean
from wearer_models.studies.executor import StudyExecutor, StudyRecording, Task
from wearer_models.studies.extractors import FeatureExtractor, split_streams
from wearer_models.studies.report import Table
from wearer_models.studies.splits import BlockRange, BlockRanges

type RecipeSelector = Callable[[StudyRecording], Recipe]


class FeatureSelection(NamedTuple):
    """The `columns` of the feature set `group` in `ExperimentPlan.features[variant]`."""

    variant: str
    group: str
    columns: tuple[int, ...]


@dataclass(frozen=True)
class FitSpec:
    selection: FeatureSelection
    config: ClassifierConfig
    training_ranges: BlockRanges


@dataclass(frozen=True)
class Experiment:
    """Classifiers that vote together, and the test blocks of each vote. The blocks of a vote belong to one person."""

    fits: tuple[FitSpec, ...]
    votes: tuple[BlockRanges, ...]
    clip_duration_s: float | None = None
    """If set, each range is split into clips of this duration, and each clip is one vote."""


def classify_blocks(
    config: ClassifierConfig, training_rows: FeatureMatrix, labels: IndexArray, test_rows: FeatureMatrix
) -> ArrayMap:
    """Fit `config` on `training_rows` and predict `test_rows`. The prediction for an all-NaN row is `NO_PERSON`."""
    predictions, probabilities = np.full(len(test_rows), NO_PERSON, np.int16), np.zeros(len(test_rows), np.float32)
    importances = np.zeros(training_rows.shape[1])
    is_usable = ~np.isnan(training_rows).all(axis=1)
    classes = np.unique(labels[is_usable])
    if len(classes) > 1:
        classifier, importances = config.fit_classifier(training_rows[is_usable], labels[is_usable])
        is_scored = ~np.isnan(test_rows[:, classifier.columns]).all(axis=1)
        predictions[is_scored], probabilities[is_scored] = classifier.predict_people(test_rows[is_scored])
    return {"predictions": predictions, "probabilities": probabilities, "importances": importances, "classes": classes}


class ExperimentPlan:
    def __init__(self, executor: StudyExecutor) -> None:
        self._executor = executor
        self.features: dict[str, Sequence[Features]] = {}
        """For each variant of feature extraction, the features of each of the executor's recordings."""
        self._requests: list[tuple[Table, str, str, Sequence[Experiment]]] = []
        self._test_rows: dict[FitSpec, dict[BlockRange, slice]] = defaultdict(dict)
        """For each fit, the rows that each test range occupies in its predictions."""
        self._results: dict[FitSpec, ArrayMap] = {}

    def load_features(self, description: str, variants: Mapping[str, RecipeSelector]) -> None:
        """Add `variants` to `features`. Each is a function that selects the recipe for a recording."""
        recordings = self._executor.recordings
        jobs = [(item, FeatureExtractor(select(item))) for select in variants.values() for item in recordings]
        loaders = iter(self._executor.run_extractors(description, jobs))
        self.features |= {variant: [split_streams(next(loaders)())[0] for _ in recordings] for variant in variants}

    def get_ranges(self, variant: str, recordings: Iterable[StudyRecording]) -> BlockRanges:
        """Return the range of all blocks of each of `recordings`."""
        return tuple(BlockRange(item.index, 0, len(self.features[variant][item.index])) for item in recordings)

    def is_tracked(self, selection: FeatureSelection, recordings: Iterable[StudyRecording]) -> bool:
        """Return whether two or more people have values of `selection` in `recordings`."""
        ranges = self.get_ranges(selection.variant, recordings)
        tracked_ranges = (blocks for blocks in ranges if not np.isnan(self._gather_rows(selection, [blocks])).all())
        return len(set(map(self._get_person_index, tracked_ranges))) > 1

    def request_accuracy(self, table: Table, row: str, column: str, *experiments: Experiment) -> None:
        """Make `run_experiments` store the accuracy over `experiments` in the cell `(row, column)` of `table`."""
        self._requests.append((table, row, column, experiments))
        for experiment in experiments:
            for fit in experiment.fits:
                self._test_rows[fit] |= {blocks: slice(0) for vote in experiment.votes for blocks in vote}

    def request_fit(self, fit: FitSpec) -> FitSpec:
        """Make `run_experiments` train `fit` even if no experiment tests it, and return `fit`."""
        self._test_rows.setdefault(fit, {})
        return fit

    def run_experiments(self, description: str) -> None:
        """Run and clear all requests."""
        tasks = []
        for fit, test_rows in self._test_rows.items():
            offsets = np.cumsum([0, *(stop - start for _, start, stop in test_rows)]).tolist()
            test_rows |= zip(list(test_rows), map(slice, offsets[:-1], offsets[1:], strict=True), strict=True)
            tasks.append(Task(repr((fit, list(test_rows))), partial(self._prepare_task, fit)))
        loaders = self._executor.run_tasks(description, tasks)
        self._results = {fit: load() for fit, load in zip(self._test_rows, loaders, strict=True)}
        for table, row, column, experiments in self._requests:
            table.set_estimate(row, column, self._compute_accuracy(experiments))
        self._requests.clear()
        self._test_rows.clear()

    def get_importances(self, fit: FitSpec) -> Float64Array:
        """Return each column's fraction of the impurity decrease of `fit`, from the last `run_experiments`."""
        return self._results[fit]["importances"]

    def _prepare_task(self, fit: FitSpec) -> partial[ArrayMap]:
        ranges = fit.training_ranges
        labels = np.repeat(list(map(self._get_person_index, ranges)), [stop - start for _, start, stop in ranges])
        test_rows = self._gather_rows(fit.selection, self._test_rows[fit])
        return partial(classify_blocks, fit.config, self._gather_rows(fit.selection, ranges), labels, test_rows)

    def _get_person_index(self, blocks: BlockRange) -> int:
        return self._executor.recordings[blocks.recording_index].person_index

    def _gather_rows(self, selection: FeatureSelection, ranges: Iterable[BlockRange]) -> FeatureMatrix:
        columns = np.array(selection.columns)
        chunks = [np.empty((0, len(columns)), np.float32)]
        for recording_index, start, stop in ranges:
            rows = self.features[selection.variant][recording_index].sets.get(selection.group)
            if rows is None:
                chunks.append(np.full((stop - start, len(columns)), np.nan, np.float32))
            else:
                chunks.append(rows[start:stop, columns])
        return np.concatenate(chunks)

    def _compute_accuracy(self, experiments: Sequence[Experiment]) -> Estimate | None:
        """Score each vote whose person is a class of at least one of its classifiers."""
        outcomes = []
        for experiment in experiments:
            classes = {label for fit in experiment.fits for label in self._results[fit]["classes"].tolist()}
            for vote in experiment.votes:
                if vote and (label := self._get_person_index(vote[0])) in classes:
                    outcomes += [(label, float(winner == label)) for winner in self._find_winners(experiment, vote)]
        return estimate_mean(outcomes, self._executor.seed)

    def _find_winners(self, experiment: Experiment, vote: BlockRanges) -> Iterator[int]:
        """Yield the majority prediction of each clip of `vote` that has a prediction."""
        pairs = [(fit, blocks) for fit in experiment.fits for blocks in vote]
        predictions, probabilities = (
            np.concatenate([self._results[fit][key][self._test_rows[fit][blocks]] for fit, blocks in pairs])
            for key in ("predictions", "probabilities")
        )
        clip_ids = np.zeros(len(predictions))
        if duration_s := experiment.clip_duration_s:
            clip_ids = np.concatenate([self._assign_clip_ids(fit, blocks, duration_s) for fit, blocks in pairs])
        rows = np.flatnonzero((predictions != NO_PERSON) & (clip_ids >= 0))
        rows = rows[np.argsort(clip_ids[rows], kind="stable")]
        for clip_rows in np.split(rows, np.flatnonzero(np.diff(clip_ids[rows])) + 1) if len(rows) else ():
            yield find_majority(predictions[clip_rows], probabilities[clip_rows])

    def _assign_clip_ids(self, fit: FitSpec, blocks: BlockRange, clip_duration_s: float) -> Float64Array:
        """Return each block's clip id, which is unique across recordings, or -1 if the clip is incomplete."""
        (recording_index, start, stop), recordings = blocks, self._executor.recordings
        end_times_s = self.features[fit.selection.variant][recording_index].time_s[start:stop]
        clip_indexes = np.maximum(end_times_s - 1e-6, 0) // clip_duration_s
        is_complete = (clip_indexes + MIN_CLIP_FRACTION) * clip_duration_s <= recordings[recording_index].duration_s
        return np.where(is_complete, clip_indexes * len(recordings) + recording_index, -1)
