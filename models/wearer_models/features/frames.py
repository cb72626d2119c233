"""Windowing and masked averaging of resampled rows, frame by frame."""

import numpy as np
from numpy.linalg import vecdot

from wearer_models.core.arrays import BoolArray, FloatArray

type FrameFeatures = dict[str, tuple[BoolArray, FloatArray]]
"""Per feature set, the mask of usable frames and a feature vector per usable frame."""

MIN_VALID_FRACTION = 0.4
"""The fraction of a frame's rows in which a part must be tracked."""


class SlidingWindows:
    """Forms a window of `window_row_count` rows every `hop_row_count` rows. Rows before the first are NaN."""

    def __init__(self, hop_row_count: int, window_row_count: int) -> None:
        self._hop_row_count, self._window_row_count = hop_row_count, window_row_count
        self._history: FloatArray | None = None

    def add_rows(self, rows: FloatArray) -> FloatArray:
        """Return `[window, row, ...]` with one window per hop in `rows`."""
        overlap = self._window_row_count - self._hop_row_count
        if not overlap:
            return rows.reshape(-1, self._hop_row_count, *rows.shape[1:])
        history = np.full((overlap, *rows.shape[1:]), np.nan) if self._history is None else self._history
        joined = np.concatenate([history, rows])
        self._history = joined[len(rows) :].copy()
        starts = np.arange(0, len(rows), self._hop_row_count)
        return np.asarray(joined.take(starts[:, None] + np.arange(self._window_row_count), axis=0))


class MaskedFrames:
    """Averages `[frame, row, channel]` over the valid rows: those in which every channel is finite."""

    def __init__(self, values: FloatArray) -> None:
        self.valid = np.isfinite(vecdot(values, values))
        self.values = values if self.valid.all() else np.where(self.valid[..., None], values, 0.0)
        self.valid_count = np.maximum(self.valid.sum(axis=1, keepdims=True), 1)
        self._weights = (self.valid / self.valid_count)[:, None]

    def compute_mean(self, values: FloatArray) -> FloatArray:
        """Return the per-frame mean of `values`, which has the same frames and rows as `self.values`."""
        return np.asarray((self._weights @ values)[:, 0])


def has_enough_valid_rows(valid: BoolArray) -> BoolArray:
    """Return, per frame of `valid` `[frame, row, ...]`, whether at least `MIN_VALID_FRACTION` of the rows is valid."""
    return np.asarray(valid.sum(axis=1) >= max(MIN_VALID_FRACTION * valid.shape[1], 2))


def flag_frames(mask: BoolArray) -> tuple[BoolArray, FloatArray]:
    """Return a feature set that says nothing but that it is usable in the frames `mask`."""
    return mask, np.ones((mask.sum(), 1))
