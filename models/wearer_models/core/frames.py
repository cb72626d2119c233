"""The layout of frame-based features, shared by the featurizer that writes them and the backends that read them.

A frame is `FRAME_S` long, independent of the block length. A row of `Features` concatenates the frames of its step.
"""

import math

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.decision import AbstentionReason
from wearer_models.core.features import Features

FRAME_S = 1.0
GROUP_BY_FEATURE_SET = {
    **dict.fromkeys(("head", "head_turn", "height", "left", "right"), "body"),
    **dict.fromkeys(("eyes", "one_eye"), "eyes"),
    **dict.fromkeys(("left_hand", "right_hand"), "hands"),
    "face": "face",
}
STATIONARY_SET = "still"
"""The feature set that is usable only while the headset is stationary. No part is usable then."""
FAULT_SETS: dict[AbstentionReason, str] = {"implausible_controllers": "controller_fault", "low_rate": "rate_fault"}
"""Feature sets that are usable only in the frames from which a part was dropped for that reason."""
HEAD_SETS = ("head", "head_turn")
"""The head's features with and without a position. A frame has at most one of them."""
HEIGHT_SET = "height"
AUXILIARY_SETS = tuple(name for name in GROUP_BY_FEATURE_SET if name not in (*HEAD_SETS, HEIGHT_SET))


def count_frames_per_step(hop_s: float) -> int:
    """Return the number of frames that cover a step of `hop_s` seconds."""
    return math.ceil(hop_s / FRAME_S - 1e-9)


def get_usable_frames(features: Features, set_name: str, hop_s: float) -> tuple[list[int], FloatArray]:
    """Return the indexes and the feature vectors of the usable frames of the set `set_name`."""
    if set_name not in features.sets or not len(features):
        return [], np.empty((0, 1))
    frames = features.sets[set_name].reshape(len(features) * count_frames_per_step(hop_s), -1)
    indexes = [index for index, value in enumerate(frames[:, 0].tolist()) if not math.isnan(value)]
    return indexes, frames if len(indexes) == len(frames) else frames[indexes]
