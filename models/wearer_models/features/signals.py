"""Converts resampled poses to signals that are invariant to the horizontal position and the heading."""

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.quaternions import compute_rotation_matrices
from wearer_models.features.resampling import POSITIONS, RATE_HZ, ROTATIONS, compute_dot_product

LEVER_M = 0.2
"""Metres divided by this lever arm are comparable with radians."""
VERGENCE_GAIN = 10.0
"""Scales the difference between the eyes' angles to the magnitude of their mean."""
MAX_OFFSET_M = 2.0

TILT = slice(0, 2)
"""The sines of the head's roll and pitch."""
HEIGHT = slice(2, 3)
CONTROLLERS = slice(3, 41)
"""Per controller, its position and axes relative to the head, and the head's position relative to it."""
DISTANCE_INDEX = 12
"""The index of the distance to the head among one controller's signals. Index 0 is its offset to the right."""
GAZE = slice(41, 45)
"""The eyes' mean pitch and yaw, then their differences. If one eye is untracked, the other replaces it."""
POSTURE = slice(0, GAZE.stop)
EYES = slice(45, 47)
"""Per eye, a value that is finite while the eye is tracked."""
MOTION = slice(47, 65)
"""The angular and linear velocity of the head and each controller, in the device's own axes."""

# Extracts the skew-symmetric part of a small rotation's matrix, which is its rotation vector.
_SKEW_TO_VECTOR = np.zeros((3, 9))
_SKEW_TO_VECTOR[(0, 1, 2), (7, 2, 3)], _SKEW_TO_VECTOR[(0, 1, 2), (5, 6, 1)] = RATE_HZ / 2, -RATE_HZ / 2


def compute_signals(poses: FloatArray) -> FloatArray:
    """Convert `poses` `[component, track, row]` to `[row, signal]`, for each row but the first."""
    position, matrices = poses[:3, POSITIONS], compute_rotation_matrices(poses[:, ROTATIONS])
    axes, eyes = matrices[:, :, :3, 1:], matrices[:, 2, 3:, 1:]
    row_count = axes.shape[-1]
    result = np.full((MOTION.stop, row_count), np.nan)

    angular = _SKEW_TO_VECTOR @ compute_dot_product(matrices[:, :, None, :3, :-1], axes[:, None]).reshape(9, -1)
    linear = _project_vectors(axes, position[..., 1:] - position[..., :-1]) * (RATE_HZ / LEVER_M)
    result[MOTION] = _group_by_device(angular.reshape(linear.shape), linear)
    result[TILT], result[HEIGHT], result[EYES] = axes[1, ::2, 0], position[1, 0, 1:], eyes[0]
    if not np.isnan(eyes[0]).all():
        result[GAZE] = _compute_gaze_angles(eyes)
    if not np.isnan(offset := position[:, 1:, 1:] - position[:, :1, 1:]).all():
        offset = np.minimum(np.maximum(offset, -MAX_OFFSET_M), MAX_OFFSET_M)
        result[CONTROLLERS] = _compute_relative_poses(offset, axes[:, :, :1], axes[:, :, 1:])
    return result.T


def _project_vectors(axes: FloatArray, vectors: FloatArray) -> FloatArray:
    return compute_dot_product(axes, vectors[:, None])


def _group_by_device(*parts: FloatArray) -> FloatArray:
    """Concatenate `parts` `[signal, device, row]` to `[signal, row]`, ordered by device first."""
    return np.concatenate(parts).swapaxes(0, 1).reshape(-1, parts[0].shape[-1])


def _compute_gaze_angles(backward: FloatArray) -> FloatArray:
    x, y, z = backward
    angles = np.array([np.arctan2(-y, np.hypot(x, z)), np.arctan2(x, z)])
    left, right = np.where(np.isnan(angles), angles[:, ::-1], angles).swapaxes(0, 1)
    return np.concatenate([(left + right) / 2, (left - right) * VERGENCE_GAIN])


def _compute_relative_poses(offset: FloatArray, head: FloatArray, axes: FloatArray) -> FloatArray:
    # The rotation about the vertical axis that is nearest to the head's; also defined when looking straight down.
    heading = np.arctan2(head[0, 2] - head[2, 0], head[0, 0] + head[2, 2])
    cosine, sine = np.cos(heading), np.sin(heading)
    x, y, z = np.concatenate([offset[:, None], axes], axis=1)
    distance = np.sqrt(compute_dot_product(offset, offset))[None]
    projections = _project_vectors(axes, offset), _project_vectors(head, offset)
    return _group_by_device(cosine * x - sine * z, y, sine * x + cosine * z, distance, *projections)
