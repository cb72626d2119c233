"""Face features: the minimum, range, left-right asymmetry and movement of each blend shape weight."""

import numpy as np

from wearer_models.core.arrays import BoolArray, FloatArray
from wearer_models.core.channels import COLUMN_INDEX, FACE_WEIGHTS
from wearer_models.features.frames import MaskedFrames, has_enough_valid_rows

# The gaze features already cover the gaze direction.
WEIGHT_NAMES = [name for name in FACE_WEIGHTS if not name.startswith("eyes_look")]
WEIGHT_COLUMNS = np.array([COLUMN_INDEX[f"face_{name}"] for name in WEIGHT_NAMES])
LEFT_INDEXES, RIGHT_INDEXES = np.array(
    [(i, WEIGHT_NAMES.index(f"{n[:-1]}r")) for i, n in enumerate(WEIGHT_NAMES) if n.endswith("_l")]
).T


def compute_face_features(weights: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Return the mask of usable frames of `weights` `[frame, row, weight]`, and a feature vector per usable frame."""
    valid = np.abs(weights - 0.5).max(axis=-1) < 1
    weights = np.where(valid[..., None], np.abs(weights), np.nan)
    minimum = np.fmin.reduce(weights, axis=1)
    value_range = np.fmax.reduce(weights, axis=1) - minimum
    usable = has_enough_valid_rows(valid) & (value_range.max(axis=1) > 0)

    masked = MaskedFrames(np.concatenate([weights[:, 1:], np.abs(weights[:, 1:] - weights[:, :-1])], axis=-1))
    means = masked.compute_mean(masked.values)
    left, right = means.take(LEFT_INDEXES, axis=1), means.take(RIGHT_INDEXES, axis=1)
    movement = np.log(np.concatenate([value_range, means[:, len(WEIGHT_NAMES) :]], axis=1) + 0.01)
    asymmetry = (left - right) / (left + right + 0.05)
    return usable, np.concatenate([np.sqrt(minimum + 0.01), asymmetry, movement], 1)[usable]
