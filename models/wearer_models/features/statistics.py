"""The five statistics that both papers compute per channel and block (after Miller et al. 2020)."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wearer_models.core.arrays import Float32Array, Float64Array
from wearer_models.core.features import Features
from wearer_models.core.protocols import Featurizer
from wearer_models.core.steps import Step
from wearer_models.features.readings import Readings

type Reader = Callable[[Step], Readings | None]

STATISTICS = ("min", "max", "mean", "std", "median")
MIN_SAMPLE_COUNT = 3
"""A channel with fewer samples in a block has no statistics."""


def get_statistic_names(channels: Iterable[str]) -> tuple[str, ...]:
    """Return the names of the columns that `RollingStatistics` computes for `channels`."""
    return tuple(f"{channel} {statistic}" for channel in channels for statistic in STATISTICS)


class _StepSummary(NamedTuple):
    """The sorted readings and moments of one step, computed once for all blocks that contain it."""

    start_s: float
    ordered: Readings
    mean: Float64Array
    scatter: Float64Array
    """The sum of squared deviations from the mean."""


class RollingStatistics:
    """Statistics of the block that ends with each step.

    >>> step = Step(0.0, 1.0, np.array([0.0, 0.3, 0.6, 0.9]), np.empty((4, 0), np.float32))
    >>> RollingStatistics(1.0, 1.0).add_step(step, np.array([[3, 1, 1, 3]], np.float32)).tolist()
    [1.0, 3.0, 2.0, 1.0, 2.0]
    """

    def __init__(self, block_s: float, hop_s: float) -> None:
        self._max_age_s = block_s - hop_s / 2
        self._steps: deque[_StepSummary] = deque()

    def add_step(self, step: Step, readings: Readings | None) -> Float32Array | None:
        """Return `STATISTICS` per channel, or None if the block has too few samples. Sorts `readings` in place."""
        steps = self._steps
        while steps and (step.after_break or steps[0].start_s < step.start_s - self._max_age_s):
            steps.popleft()
        if readings is not None:
            readings.sort(axis=1)
            mean = readings.mean(axis=1, dtype=np.float64)
            deviations = readings - mean[:, None]
            steps.append(_StepSummary(step.start_s, readings, mean, np.einsum("ij,ij->i", deviations, deviations)))
        if sum(summary.ordered.shape[1] for summary in steps) < MIN_SAMPLE_COUNT:
            return None
        return _compute_statistics(steps[0]) if len(steps) == 1 else _merge_statistics(steps)


def _compute_statistics(step: _StepSummary) -> Float32Array:
    ordered, sample_count = step.ordered, step.ordered.shape[1]
    median = (ordered[:, (sample_count - 1) // 2] + ordered[:, sample_count // 2]) / 2
    return _create_row(ordered[:, 0], ordered[:, -1], step.mean, np.sqrt(step.scatter / sample_count), median)


def _merge_statistics(steps: Iterable[_StepSummary]) -> Float32Array:
    _, step_readings, step_means, scatters = zip(*steps, strict=True)
    means = np.array(step_means)
    present = ~np.isnan(means)
    weights = present * np.array([[readings.shape[1]] for readings in step_readings])
    counts = weights.sum(axis=0)
    divisor = np.where(counts < MIN_SAMPLE_COUNT, np.nan, counts)
    mean = np.sum(weights * means, axis=0, where=present) / divisor
    scatter = np.sum(np.array(scatters) + weights * np.square(means - mean), axis=0, where=present)

    # Moments can be merged, but the median needs a sort. NaN sorts last, so `counts` indexes the last value.
    ordered = np.concatenate(step_readings, axis=1)
    ordered.sort(axis=1)
    ordered[counts < MIN_SAMPLE_COUNT] = np.nan
    lower, upper, last = ordered[np.arange(len(counts)), [(counts - 1) // 2, counts // 2, counts - 1]]
    return _create_row(ordered[:, 0], last, mean, np.sqrt(scatter / divisor), (lower + upper) / 2)


def _create_row(*statistics: Float32Array | Float64Array) -> Float32Array:
    return np.array(statistics, np.float32).T.ravel()


class StatisticsFeaturizer(Featurizer):
    """Computes one feature set per entry of `readers`: the statistics of the readings that it returns for a step.

    `parameters` are the other values that affect the readers' output, for the cache key.
    """

    def __init__(self, block_s: float, hop_s: float, readers: Mapping[str, Reader], *parameters: object) -> None:
        super().__init__(float(block_s), float(hop_s), tuple(readers), *parameters)
        self._sets = {name: (reader, RollingStatistics(block_s, hop_s)) for name, reader in readers.items()}

    def extract_features(self, steps: Sequence[Step]) -> Features:
        sets: dict[str, Float32Array] = {}
        for name, (read, rolling) in self._sets.items():
            for index, step in enumerate(steps):
                row = rolling.add_step(step, None if step.headset_off else read(step))
                if row is not None:
                    if name not in sets:
                        sets[name] = np.full((len(steps), len(row)), np.nan, np.float32)
                    sets[name][index] = row
        return Features.from_steps(steps, sets)
