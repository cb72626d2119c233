"""The height of the head, as one histogram per person."""

import numpy as np

from wearer_models.core.arrays import FloatArray, IndexArray

BIN_WIDTH_M = 0.01
BIN_COUNT = 256
"""Heights wrap around after this many bins, because an application may put its floor anywhere."""
_BANDWIDTHS_M = (0.02, 0.06)
_DISTANCES_M = (
    (np.arange(BIN_COUNT)[:, None] - np.arange(BIN_COUNT) + BIN_COUNT // 2) % BIN_COUNT - BIN_COUNT // 2
) * BIN_WIDTH_M
_KERNELS = np.array([np.exp(-((_DISTANCES_M / bandwidth_m) ** 2) / 2) for bandwidth_m in _BANDWIDTHS_M])


def compute_histogram(frames: FloatArray) -> FloatArray:
    """Return the counts `[bin]` of the heights `frames` `[frame, 1]`."""
    return np.bincount(_find_bins(frames), minlength=BIN_COUNT).astype(float)


class HeightScorer:
    """Compares heights with `histograms` `[person, bin]`."""

    def __init__(self, histograms: FloatArray) -> None:
        densities = _KERNELS @ histograms.T / np.maximum(histograms.sum(axis=1), 1)
        self._similarities = densities.swapaxes(0, 1).reshape(BIN_COUNT, -1)

    def score_frames(self, frames: FloatArray) -> FloatArray:
        """Return per frame its similarity (0 to 1) to each person at each of two bandwidths, and then its height."""
        return np.concatenate([self._similarities.take(_find_bins(frames), axis=0), frames], axis=1)


def _find_bins(frames: FloatArray) -> IndexArray:
    return (frames[:, 0] // BIN_WIDTH_M).astype(np.intp) % BIN_COUNT
