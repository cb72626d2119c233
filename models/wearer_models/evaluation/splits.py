"""Selects the blocks and clips to evaluate. Blocks are never shuffled, because adjacent blocks are correlated."""

from collections.abc import Sequence

import numpy as np

from wearer_models.core.arrays import BoolArray
from wearer_models.core.features import Features
from wearer_models.core.protocols import Recipe

MIN_CLIP_FRACTION = 0.9
"""A recording that is shorter than a clip is evaluated if it has at least this fraction of the clip duration."""
MAX_CLIPS_PER_RECORDING = 8
_HOLDOUT_FRACTION = 0.25


def find_usable_blocks(recipe: Recipe, features: Features) -> BoolArray:
    """Return, for each row of `features`, whether any sensor group of `recipe` is usable."""
    return np.any([np.zeros(len(features), bool), *recipe.get_usable_masks(features).values()], axis=0)


def select_clip_indexes(clip_count: int) -> tuple[int, ...]:
    """Return up to `MAX_CLIPS_PER_RECORDING` evenly spaced indexes below `clip_count`."""
    return tuple(np.linspace(0, clip_count - 1, min(clip_count, MAX_CLIPS_PER_RECORDING)).astype(int).tolist())


def split_holdout(
    recipe: Recipe, segments: Sequence[Features], clip_duration_s: float
) -> tuple[list[Features], list[Features]]:
    """Split one person's `segments` into training segments and clips from the last quarter of the usable blocks.

    With fewer usable blocks than three clips have, nothing is held out.
    """
    clip_length = max(round(clip_duration_s / recipe.hop_s), 1)
    usable_rows = [np.flatnonzero(find_usable_blocks(recipe, features)) for features in segments]
    block_count = sum(map(len, usable_rows))
    if block_count < 3 * clip_length:
        return list(segments), []
    training_count = block_count - max(int(block_count * _HOLDOUT_FRACTION) // clip_length, 1) * clip_length
    training, clips = [], []
    for features, rows in zip(segments, usable_rows, strict=True):
        if training_count >= len(rows):
            training.append(features)
        else:
            if training_count > 0:
                # Blocks that overlap the first held-out block belong to neither side.
                training.append(features[: max(rows[training_count] - recipe.steps_per_block + 1, rows[0] + 1)])
            for start in range(max(training_count, 0), len(rows) - clip_length + 1, clip_length):
                clips.append(features[rows[start] : rows[start + clip_length - 1] + 1])
        training_count -= len(rows)
    return training, clips
