"""Additive sufficient statistics of one feature set's enrollment. Their size is independent of its length."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wearer_models.core.arrays import ArrayMap, FloatArray

MIN_FRAME_COUNT = 8
"""A person with fewer frames of a set is not enrolled with it."""
_STORED_KEYS = ("counts", "sums", "products", "averages", "terms")
WINDOW_DECAY = 9 / 11
"""Gives an exponential moving average the variance of a mean over 10 frames."""
_BATCH_FRAME_COUNT, _CHUNK_FRAME_COUNT = 1024, 64
_LAGS = np.arange(_CHUNK_FRAME_COUNT)[:, None] - np.arange(-1, _CHUNK_FRAME_COUNT)
_WINDOW_FILTER = np.where(_LAGS >= 0, WINDOW_DECAY ** np.abs(_LAGS), 0.0)
_WINDOW_FILTER[:, 1:] *= 1 - WINDOW_DECAY


type Smoother = Callable[[FloatArray, FloatArray], FloatArray]


def compute_moving_averages(previous: FloatArray, frames: FloatArray) -> FloatArray:
    """Return the exponential moving average after each of `frames`, starting from `previous`."""
    averages = np.vstack([previous, frames])
    for start in range(0, len(frames), _CHUNK_FRAME_COUNT):
        chunk = averages[start : start + _CHUNK_FRAME_COUNT + 1]
        chunk[1:] = _WINDOW_FILTER[: len(chunk) - 1, : len(chunk)] @ chunk
    return averages[1:]


@dataclass(frozen=True)
class Moments:
    """Index 0 of the leading axis of `sums` and `products` is for frames, and index 1 for their moving averages."""

    counts: FloatArray
    """`[person]`: the number of frames."""
    sums: FloatArray
    """`[2, person, feature]`."""
    products: FloatArray
    """`[2, feature, feature]`: the sum of outer products over all people."""
    averages: FloatArray
    """`[person, feature]`: the latest moving average."""
    term_sums: FloatArray
    """`[person, term, feature]`: the sums of the frames times each of their last columns, for a regression on those."""

    @classmethod
    def create_empty(cls, width: int, term_count: int = 0) -> Moments:
        sums, products = np.zeros((2, 0, width)), np.zeros((2, width, width))
        return cls(np.zeros(0), sums, products, np.zeros((0, width)), np.zeros((0, term_count, width)))

    @classmethod
    def from_arrays(cls, arrays: ArrayMap) -> Moments:
        return cls(*(arrays[key] for key in _STORED_KEYS))

    def to_arrays(self) -> ArrayMap:
        arrays = self.counts, self.sums, self.products, self.averages, self.term_sums
        return dict(zip(_STORED_KEYS, arrays, strict=True))

    @property
    def means(self) -> FloatArray:
        return np.asarray(self.sums[0] / np.maximum(self.counts, 1)[:, None])

    def compute_covariances(self) -> FloatArray:
        """Return `[2, feature, feature]`: the covariance of frames and of moving averages about each person's mean."""
        between = self.sums.mT @ (self.sums / np.maximum(self.counts, 1)[:, None])
        return np.asarray((self.products - between) / max(self.counts.sum(), 1))

    def resize(self, person_count: int) -> Moments:
        """Return a copy with zeros for the people from `len(counts)` to `person_count`."""
        counts, averages, terms = (pad_people(a, person_count) for a in (self.counts, self.averages, self.term_sums))
        sums = np.array([pad_people(own, person_count) for own in self.sums])
        return Moments(counts, sums, self.products.copy(), averages, terms)

    def reweight(self, counts: FloatArray) -> Moments:
        """Return moments with the same means and covariances, as if each person had `counts` frames."""
        factors = counts / np.maximum(self.counts, 1)
        sums = self.sums * factors[:, None]
        products = self.compute_covariances() * counts.sum() + sums.mT @ (sums / np.maximum(counts, 1)[:, None])
        return Moments(counts, sums, products, self.averages, self.term_sums * factors[:, None, None])

    def add_frames(self, person_index: int, frames: FloatArray, smooth: Smoother = compute_moving_averages) -> None:
        """Add consecutive `frames` in place. The result does not depend on how they are split between calls."""
        for start in range(0, len(frames), _BATCH_FRAME_COUNT):
            batch = frames[start : start + _BATCH_FRAME_COUNT].astype(float)
            averages = smooth(self.averages[person_index] if self.counts[person_index] else batch[0], batch)
            self.averages[person_index] = averages[-1]
            self.counts[person_index] += len(batch)
            self.term_sums[person_index] += batch[:, batch.shape[1] - self.term_sums.shape[1] :].T @ batch
            for sums, products, rows in zip(self.sums, self.products, (batch, averages), strict=True):
                sums[person_index] += rows.sum(axis=0)
                products += rows.T @ rows


def pad_people(array: FloatArray, person_count: int) -> FloatArray:
    """Return a copy of `array` `[person, ...]` with rows of zeros appended up to `person_count`."""
    return np.concatenate([array, np.zeros((person_count - len(array), *array.shape[1:]))])
