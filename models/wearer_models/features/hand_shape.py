"""Hand features: bone lengths, joint angles and their movement. They are invariant to the hand's position."""

from itertools import pairwise

import numpy as np
from numpy.linalg import vecdot

from wearer_models.core.arrays import BoolArray, FloatArray
from wearer_models.core.channels import COLUMN_INDEX, FINGERS, HANDS, JOINTS, POSITION
from wearer_models.features.frames import MaskedFrames, has_enough_valid_rows

JOINT_COLUMNS = np.array([[[COLUMN_INDEX[f"{h}_{j}_{axis}"] for axis in POSITION] for j in JOINTS] for h in HANDS])

_DIGITS = [[JOINTS.index("wrist"), *(i for i, j in enumerate(JOINTS) if j.startswith(d))] for d in ("thumb", *FINGERS)]
BONES = [bone for digit in _DIGITS for bone in pairwise(digit)]
FLEXIONS = [(BONES.index(a), BONES.index(b)) for digit in _DIGITS for a, b in pairwise(pairwise(digit))]
ABDUCTIONS = list(pairwise(BONES.index((digit[-4], digit[-3])) for digit in _DIGITS))
_ROOT, _TIP = np.array(BONES).T
_FIRST, _SECOND = np.array(FLEXIONS + ABDUCTIONS).T
_FINGERTIP = JOINTS.index("index_tip")

MIN_HAND_M, MAX_HAND_M = 0.1, 3.0
"""Bounds on the total bone length. Untracked joints are reported as zeros or arbitrary values."""
MIN_MOVEMENT_M = 0.001


def compute_hand_features(joints: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Return the mask of usable frames of `joints` `[frame, row, joint, 3]`, and a feature vector per usable frame."""
    bones = joints[:, :, _TIP] - joints[:, :, _ROOT]
    lengths = np.sqrt(vecdot(bones, bones)) + 1e-4
    total_length = lengths.sum(axis=-1)
    valid = (total_length > MIN_HAND_M) & (total_length < MAX_HAND_M)
    tip = joints[:, :, _FINGERTIP]
    tip_range = (np.fmax.reduce(tip, axis=1) - np.fmin.reduce(tip, axis=1)).sum(axis=1)
    usable = has_enough_valid_rows(valid) & (tip_range > MIN_MOVEMENT_M)

    lengths[~valid] = np.nan
    directions = bones / lengths[..., None]
    angles = np.arccos(vecdot(directions[:, :, _FIRST], directions[:, :, _SECOND]))
    shape = MaskedFrames(np.concatenate([angles, np.log(lengths)], axis=-1))
    mean = shape.compute_mean(shape.values)
    deviation = shape.compute_mean(np.abs(shape.values - mean[:, None]))[:, : len(_FIRST)]
    change = MaskedFrames(np.abs(angles[:, 1:] - angles[:, :-1]))
    movement = np.log(np.concatenate([deviation, change.compute_mean(change.values)], axis=1) + 0.003)
    return usable, np.concatenate([mean, movement], axis=1)[usable]
