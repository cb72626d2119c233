"""The enrolled people of one feature set, in a space where the variation within the household's people is white."""

import numpy as np
from numpy.linalg import vecdot

from wearer_models.backends.moments import MIN_FRAME_COUNT, Moments
from wearer_models.core.arrays import FloatArray

_FRAME_COVARIANCE_WEIGHT = 0.1
"""Relative to the covariance of moving averages. Variation from frame to frame averages out before a decision."""
_MIN_RIDGE = 0.4
_MIN_FEATURE_SCALE = 0.02
"""Features are logarithms, radians or metres. None is expected to repeat more exactly on another day."""
_MAX_DEVIATION = 3.0
_SAMPLING_NOISE_FACTOR = 3.0
"""The variance of a person's mean relative to that for independent frames."""


class Gallery:
    """Templates from the columns `columns` of `moments`.

    If `is_embedding`, the columns are on the population's scale already and have the population mean at zero.
    """

    def __init__(
        self, moments: Moments, columns: slice = slice(None), is_embedding: bool = False, min_ridge: float = _MIN_RIDGE
    ) -> None:
        self.frame_counts, self.means = moments.counts, moments.means
        self.is_enrolled = moments.counts >= MIN_FRAME_COUNT
        self.person_count = int(self.is_enrolled.sum())
        means = self.means[:, columns]
        within, window = moments.compute_covariances()[:, columns, columns]
        self.center = means[self.is_enrolled].sum(axis=0) / max(self.person_count + is_embedding, 1)
        offsets = (means - self.center) * self.is_enrolled[:, None]
        variances = np.maximum(np.diag(within), 0) + vecdot(offsets.T, offsets.T) / max(self.person_count, 1)
        scale = np.ones(len(self.center)) if is_embedding else np.sqrt(variances) + _MIN_FEATURE_SCALE
        self._limit = _MAX_DEVIATION * scale

        nuisance = (_FRAME_COVARIANCE_WEIGHT * within + window) / np.outer(scale, scale)
        self.window_variance = max(float(np.trace(window)), 0.0)
        nuisance /= max(np.trace(nuisance), 1e-6) / len(scale)
        ridge = min_ridge + len(scale) / max(float(moments.counts.sum()), 1)
        factor = np.linalg.cholesky((nuisance + ridge * np.eye(len(scale))) / (1 + ridge))
        self.whitening = np.linalg.inv(factor).T / scale[:, None]
        self.templates = offsets @ self.whitening

        # A linear discriminant, scaled so that a person's own frames lead by about 1, times the set's reliability.
        squares = vecdot(self.templates, self.templates)
        spread = squares.sum() / max(self.person_count - 1, 1) + 1e-12
        self.frame_variance = float(np.sum(within @ self.whitening * self.whitening))
        noise = self.frame_variance * np.sum(self.is_enrolled / (self.frame_counts + 1e-9))
        self.reliability = max(1 - _SAMPLING_NOISE_FACTOR * noise / max(self.person_count, 1) / spread, 0.02)
        self._weights = self.whitening @ self.templates.T * (self.reliability / spread)
        self._biases = -0.4 * squares * (self.reliability / spread)

    def score_frames(self, frames: FloatArray) -> FloatArray:
        """Return the discriminant `[frame, person]`. It is 0 for a person who is not enrolled with this set."""
        offsets = np.minimum(np.maximum(frames - self.center, -self._limit), self._limit)
        return np.asarray(offsets @ self._weights + self._biases)
