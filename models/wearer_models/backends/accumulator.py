"""Fading means of one stream's frames.

Evidence is a mean and not a sum of scores. A mean converges, so an impostor gains nothing by staying. It is kept for
two time constants: the long one gives names, and the short one detects a change of wearer.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wearer_models.core.arrays import FloatArray

LONG, SHORT = 0, 1
TIME_CONSTANTS_S = np.array([30.0, 3.0])
_MIN_WEIGHT_S = 0.05


@dataclass(frozen=True, slots=True)
class FadingMean:
    """The means `[..., memory, value]` of one feature set, and the seconds of data `[..., memory]` that each equals."""

    values: FloatArray
    duration_s: FloatArray

    @classmethod
    def from_sums(cls, sums: FloatArray, square_weights: FloatArray) -> FadingMean:
        """`sums` has the sum of the weights in its last column, and `square_weights` is the sum of their squares."""
        weights = sums[..., -1] + 1e-12
        # The second term makes the duration fade while the set is absent.
        duration_s = np.minimum(weights * weights / (square_weights + 1e-24), 2 * weights)
        return cls(sums[..., :-1] / weights[..., None], duration_s)


class Accumulator:
    def __init__(self) -> None:
        self._sums: dict[str, tuple[FloatArray, FloatArray]] = {}

    def add_frame(self, rows: Mapping[str, FloatArray], duration_s: float) -> None:
        """Add one frame, which has a row for some of the feature sets."""
        decay = np.exp(-duration_s / TIME_CONSTANTS_S)
        for name, row in rows.items():
            if name not in self._sums:
                self._sums[name] = np.zeros((len(decay), len(row) + 1)), np.zeros(len(decay))
        for name, (sums, square_weights) in list(self._sums.items()):
            sums *= decay[:, None]
            square_weights *= decay * decay
            if name in rows:
                sums[:, :-1] += duration_s * rows[name]
                sums[:, -1] += duration_s
                square_weights += duration_s
            elif sums.item(LONG, -1) < _MIN_WEIGHT_S:
                del self._sums[name]

    def truncate_history(self) -> None:
        for sums, square_weights in self._sums.values():
            sums[LONG], square_weights[LONG] = sums[SHORT], square_weights[SHORT]

    def compute_means(self) -> dict[str, FadingMean]:
        return {name: FadingMean.from_sums(*state) for name, state in self._sums.items()}
