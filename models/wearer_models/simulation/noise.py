"""Noise as a function of time, so that a trajectory does not depend on the sample rate or the batch size."""

import numpy as np
from numpy.typing import NDArray

from wearer_models.core.arrays import FloatArray

_GOLDEN_RATIO_BITS = np.uint64(0x9E3779B97F4A7C15)


def _hash_bits(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply the SplitMix64 finalizer to `bits`."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


class KnotNoise:
    """Independent channels with a random value at `rate_hz` knots per second. Memory is linear in the queried span."""

    def __init__(self, rng: np.random.Generator, rate_hz: float, channel_count: int) -> None:
        self.rate_hz = rate_hz
        self._keys = rng.integers(0, 2**63, channel_count, dtype=np.uint64)

    def _sample_knots(self, knots: NDArray[np.int64]) -> FloatArray:
        """Return one row per entry of `knots`, uniform in [-1, 1)."""
        bits = _hash_bits(knots.astype(np.uint64)[:, None] * _GOLDEN_RATIO_BITS + self._keys)
        return (bits >> np.uint64(11)) * 2.0**-52 - 1

    def sample_steps(self, time: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return, for each `time`, the values of the last two knots (newest first) and the seconds since the last."""
        knots = np.floor(time * self.rate_hz).astype(np.int64)
        first = knots.min() - 1
        values = self._sample_knots(np.arange(first, knots.max() + 1))
        return values[knots - first], values[knots - first - 1], time - knots / self.rate_hz

    def sample_spline(self, time: FloatArray) -> FloatArray:
        """Return a cubic B-spline over the knots at each `time`: C2-continuous, with a standard deviation near 1."""
        knots = np.floor(time * self.rate_hz).astype(np.int64)
        first = knots.min()
        values = self._sample_knots(np.arange(first, knots.max() + 4)) * (2.5 / 6)
        a, b, c, d = values[:-3], values[1:-2], values[2:-1], values[3:]
        rows, x = knots - first, (time * self.rate_hz - knots)[:, None]
        curve: FloatArray = (d - a + 3 * (b - c))[rows]
        for coefficient in (3 * (a + c) - 6 * b, 3 * (c - a), a + 4 * b + c):
            curve *= x
            curve += coefficient[rows]
        return curve


def compute_minimum_jerk(progress: FloatArray) -> FloatArray:
    """Map `progress` in [0, 1] to the minimum-jerk curve, which models reaching and saccades."""
    x = np.clip(progress, 0, 1)
    return np.asarray(x * x * x * (10 + x * (6 * x - 15)))
