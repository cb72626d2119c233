"""Error rates and costs of verification scores. Comparisons are pooled, and the bootstrap resamples their wearers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from wearer_models.core.arrays import BoolArray, Float64Array, IndexArray
from wearer_models.studies.estimates import Estimate, draw_person_weights, summarize_resamples


class Comparisons(NamedTuple):
    """Each array has one element per comparison. A score of minus infinity is rejected at every threshold."""

    wearers: IndexArray
    scores: Float64Array
    is_genuine: BoolArray
    clip_count: int


def estimate_error_rates(
    comparisons: Comparisons, false_accept_rates: Sequence[float], seed: int
) -> tuple[Estimate, Mapping[float, Estimate]]:
    """Return the equal error rate, and the lowest false reject rate within each of `false_accept_rates`.

    A score at or above the threshold is accepted. The equal error rate interpolates linearly between thresholds.
    """
    wearers, scores, is_genuine, clip_count = comparisons
    people = np.unique(wearers)
    # The curve has corners only at genuine scores.
    corners = scores[is_genuine & np.isfinite(scores)]
    thresholds = np.unique([np.finfo(float).min, *corners, *np.nextafter(corners, np.inf), np.inf])

    def count_rejections(is_selected: BoolArray) -> Float64Array:
        """Return the number of scores below each threshold, by person. The last column is their total."""
        return np.array([np.sort(scores[is_selected & (wearers == p)]).searchsorted(thresholds) for p in people], float)

    genuine_counts, impostor_counts, rows = count_rejections(is_genuine), count_rejections(~is_genuine), []
    for weights in draw_person_weights(len(people), seed):
        genuine, impostor = weights @ genuine_counts, weights @ impostor_counts
        if genuine[-1] and impostor[-1]:
            rejects, accepts = genuine / genuine[-1], (impostor[-1] - impostor) / impostor[-1]
            indexes = (-accepts).searchsorted(-np.array(false_accept_rates))
            rows.append([np.interp(0, rejects - accepts, rejects), *rejects[indexes]])
    equal_error_rate, *rates = (summarize_resamples(row, "%", len(people), clip_count) for row in np.array(rows).T)
    return equal_error_rate, dict(zip(false_accept_rates, rates, strict=True))


def estimate_cllr(comparisons: Comparisons, seed: int) -> Estimate:
    """Return the log-likelihood-ratio cost of scores that are natural-log likelihood ratios."""
    wearers, scores, is_genuine, clip_count = comparisons
    people, indexes = np.unique(wearers, return_inverse=True)
    costs, weights = np.logaddexp(0, np.where(is_genuine, -scores, scores)), draw_person_weights(len(people), seed)
    genuine_cost, impostor_cost = (
        weights @ np.bincount(indexes, costs * is_selected) / (weights @ np.bincount(indexes, is_selected))
        for is_selected in (is_genuine, ~is_genuine)
    )
    return summarize_resamples((genuine_cost + impostor_cost) / np.log(4), "bit", len(people), clip_count)


def calibrate_scores(comparisons: Comparisons) -> Comparisons:
    """Return `comparisons` with the monotonic mapping of their scores that minimizes `estimate_cllr` on them."""
    ranks, is_genuine = np.unique(comparisons.scores, return_inverse=True)[1], comparisons.is_genuine
    posteriors = IsotonicRegression().fit_transform(ranks.astype(float), is_genuine)
    with np.errstate(divide="ignore"):
        log_odds = np.log(posteriors) - np.log1p(-posteriors)
    return comparisons._replace(scores=log_odds - np.log(is_genuine.sum() / (~is_genuine).sum()))
