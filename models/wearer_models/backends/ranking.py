"""Ranks the enrolled people by templates that move with what the wearer is doing, such as standing or walking.

This uses the head's features as recorded, so it separates people better than the embedding but also follows the
channel. It therefore only orders the candidates while nobody is named.
"""

import numpy as np
from numpy.linalg import vecdot

from wearer_models.backends.gallery import Gallery
from wearer_models.backends.moments import Moments
from wearer_models.core.arrays import FloatArray
from wearer_models.core.frames import HEAD_SETS
from wearer_models.population.embedder import ACTIVITY, LOG_NORM, Embedder

RANKING_SETS = {name: f"{name}_ranking" for name in HEAD_SETS}
TERM_COUNT = 1 + ACTIVITY.stop - ACTIVITY.start
SCORE_WEIGHT, AUXILIARY_WEIGHT = 40.0, 5.0
"""What this score and each auxiliary part's add to the log-likelihood ratio in the ranking."""
_ACTIVITY_SCALE = 3.0
_TERM_RIDGE = np.diag([1e-6, *[15.0] * (TERM_COUNT - 1)])
_WHITENING_RIDGE = 0.05


def compute_ranking_rows(embedder: Embedder, frames: FloatArray, embedded: FloatArray) -> FloatArray:
    """Return `frames`, standardized and normalized, followed by the regression terms: 1 and the activity."""
    features = embedder.standardize_frames(frames) * np.exp(-embedded[:, LOG_NORM, None])
    return np.hstack([features, np.ones((len(frames), 1)), np.tanh(embedded[:, ACTIVITY] / _ACTIVITY_SCALE)])


class Ranker:
    """One ridge regression per person from the terms to the features, as an offset from the average person's."""

    def __init__(self, moments: Moments) -> None:
        features = slice(-TERM_COUNT)
        gallery = Gallery(moments, features, min_ridge=_WHITENING_RIDGE)
        gram, sums = moments.term_sums[..., -TERM_COUNT:], moments.term_sums[..., features]
        templates = np.linalg.solve(gram + _TERM_RIDGE, sums) @ gallery.whitening
        average = templates[gallery.is_enrolled].mean(axis=0)
        templates = (templates - average) * gallery.is_enrolled[:, None, None]
        weights = np.vstack([gallery.whitening, -average]) / np.sqrt(gallery.frame_variance + 1e-9)
        self._weights = weights @ templates.reshape(-1, templates.shape[-1]).T
        self._grams = (templates @ templates.mT).reshape(len(templates), -1).T

    def score_rows(self, rows: FloatArray) -> FloatArray:
        """Return `[row, person]`: the component of each row along the person's template."""
        terms = rows[:, -TERM_COUNT:]
        products = vecdot((rows @ self._weights).reshape(len(rows), -1, TERM_COUNT), terms[:, None])
        squares = (terms[:, :, None] * terms[:, None]).reshape(len(rows), -1) @ self._grams
        return np.asarray(products / np.sqrt(np.abs(squares) + 1e-12))
