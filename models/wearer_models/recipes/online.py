"""The default recipe's backend, learned block by block during an enrollment with river's running statistics."""

from dataclasses import dataclass

import numpy as np
lazy from river import stats

from wearer_models.backends.moments import WINDOW_DECAY
from wearer_models.core.arrays import FloatArray
from wearer_models.recipes.default import DefaultRecipe


def update_moving_averages(previous: FloatArray, frames: FloatArray) -> FloatArray:
    """The streaming form of `compute_moving_averages`."""
    averages = np.empty(frames.shape)
    for feature, (start, values) in enumerate(zip(previous.tolist(), frames.T.tolist(), strict=True)):
        average = stats.EWMean(1 - WINDOW_DECAY)
        average.update(start)
        for row, value in enumerate(values):
            average.update(value)
            averages[row, feature] = average.get()
    return averages


@dataclass(frozen=True)
class OnlineRecipe(DefaultRecipe):
    name = "online"
    is_incremental = True
    smooth_frames = staticmethod(update_moving_averages)
