"""Estimates with 95% confidence intervals. People are the independent units, so the bootstrap resamples people."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wearer_models.core.arrays import Float64Array

BOOTSTRAP_SAMPLE_COUNT = 2000
_NORMAL_QUANTILE = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    unit: str = "%"
    interval: tuple[float, float] | None = None
    """The 95% confidence interval."""
    person_count: int | None = None
    clip_count: int | None = None

    @property
    def decimal_count(self) -> int:
        return 3 if self.unit == "bit" else 1

    def __str__(self) -> str:
        return f"{self.value:.{self.decimal_count}f}{'' if self.unit == '%' else ' '}{self.unit}"

    def format_with_interval(self) -> str:
        low, high = (f"{bound:.{self.decimal_count}f}" for bound in self.interval or (self.value,) * 2)
        return f"{self} ({low} to {high}; {self.person_count} people, {self.clip_count} clips)"


def draw_person_weights(person_count: int, seed: int) -> Float64Array:
    """Return how often each person (column) occurs in each resample (row). Row 0 is the original sample."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(person_count, np.full(person_count, 1 / person_count), BOOTSTRAP_SAMPLE_COUNT)
    return np.vstack([np.ones(person_count), counts])


def summarize_resamples(values: Float64Array, unit: str, person_count: int, clip_count: int) -> Estimate:
    """Return the estimate of a statistic whose `values` correspond to the rows of `draw_person_weights`.

    If `unit` is "%", `values` are fractions. Their bootstrap interval has zero width if all people have the same
    result, so it is extended to contain the Wilson interval of `clip_count` independent clips.
    """
    value, bounds = float(values[0]), np.percentile(values[1:], [2.5, 97.5]).tolist()
    if unit != "%":
        return Estimate(value, unit, (bounds[0], bounds[1]) if person_count > 1 else None, person_count, clip_count)
    bounds += _compute_wilson_interval(value, clip_count)
    return Estimate(100 * value, unit, (100 * min(bounds), 100 * max(bounds)), person_count, clip_count)


def _compute_wilson_interval(rate: float, count: int) -> list[float]:
    weight = _NORMAL_QUANTILE**2 / count
    radius = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    bounds: list[float] = np.clip((rate + weight / 2 + np.array([-radius, radius])) / (1 + weight), 0, 1).tolist()
    return bounds


def estimate_mean(outcomes: Iterable[tuple[int, float]], seed: int, unit: str = "%") -> Estimate | None:
    """Return the mean of the per-person means, or None without `outcomes`: one `(person_index, value)` per clip.

    >>> str(estimate_mean([(0, True), (0, True), (0, True), (1, False)], seed=0))
    '50.0%'
    >>> [round(bound) for bound in estimate_mean([(index % 3, True) for index in range(9)], seed=0).interval]
    [70, 100]
    """
    people, values = np.array(list(outcomes), float).reshape(-1, 2).T
    if not len(people):
        return None
    _, indexes, counts = np.unique(people, return_inverse=True, return_counts=True)
    sums = (draw_person_weights(len(counts), seed) * (np.bincount(indexes, values) / counts)).sum(axis=1)
    return summarize_resamples(sums / len(counts), unit, len(counts), len(people))


def estimate_ratio(
    outcomes: Iterable[tuple[int, float, float]],
    seed: int,
    unit: str = "%",
    convert: Callable[[Float64Array], Float64Array] = np.asarray,
) -> Estimate | None:
    """Return the pooled ratio of `outcomes`, one `(person_index, numerator, denominator)` per clip, if it is defined.

    `convert` maps the ratio to `unit`, unless that is "%".

    >>> str(estimate_ratio([(0, 3, 3), (1, 0, 1), (2, 0, 0)], seed=0))
    '75.0%'
    """
    people, *terms = np.array([outcome for outcome in outcomes if outcome[2]], float).reshape(-1, 3).T
    if not len(people):
        return None
    unique_people, indexes = np.unique(people, return_inverse=True)
    weights = draw_person_weights(len(unique_people), seed)
    numerators, denominators = ((weights * np.bincount(indexes, term)).sum(axis=1) for term in terms)
    return summarize_resamples(convert(numerators / denominators), unit, len(unique_people), len(people))


def estimate_median(outcomes: Sequence[tuple[int, float]], seed: int, unit: str) -> Estimate | None:
    """Return the pooled median of `outcomes`, one `(person_index, value)` per clip, or None without any."""
    if not outcomes:
        return None
    people, values = np.array(outcomes, float).T
    unique_people, indexes = np.unique(people, return_inverse=True)
    weights = draw_person_weights(len(unique_people), seed).astype(int)
    medians = np.array([np.median(values.repeat(row[indexes])) for row in weights])
    return summarize_resamples(medians, unit, len(unique_people), len(people))
