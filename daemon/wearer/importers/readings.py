"""Converts one sensor's logged fields to its channels. Placeholders and invalid readings become NaN."""

from collections.abc import Mapping, Sequence

import numpy as np

from wearer.importers.conventions import Conventions
from wearer_models.core.arrays import Float32Array, FloatArray
from wearer_models.core.channels import EYES, HANDS, JOINTS
from wearer_models.core.quaternions import multiply_quaternions

_TRUE_WORDS = frozenset(("true", "t", "yes", "y", "on", "ok", "valid", "tracked"))
_FALSE_WORDS = frozenset(
    ("false", "f", "no", "n", "off", "invalid", "untracked", "lost", "", "na", "n/a", "null", "none")
)


def parse_flag(cell: str) -> bool | None:
    """Return the truth value of the case-folded `cell`, or None if it has none. A number is true unless 0 or NaN."""
    if cell in _TRUE_WORDS or cell in _FALSE_WORDS:
        return cell in _TRUE_WORDS
    try:
        return abs(float(cell.replace(",", "."))) > 0
    except ValueError:
        return None


def convert_fields(
    name: str, fields: Mapping[str, FloatArray], conventions: Conventions, offset: Sequence[float] | None = None
) -> Float32Array:
    """Return the channels of the sensor `name`, or raise `ValueError`. `offset` is a quaternion to right-multiply.

    `fields` maps layout keys to arrays `[row, column]`. An eye's optional position follows its rotation.
    """
    with np.errstate(all="ignore"):
        if "weights" in fields:
            channels = fields["weights"]
        elif "distance" in fields:
            channels = fields["distance"] / conventions.units_per_meter
        else:
            channels = _convert_poses(name, fields, conventions, offset)
        values = channels.astype(np.float32)
    values[np.isinf(values)] = np.nan
    return values


def _convert_poses(
    name: str, fields: Mapping[str, FloatArray], conventions: Conventions, offset: Sequence[float] | None
) -> FloatArray:
    pose_count = len(JOINTS) if name in HANDS else 1
    by_pose = {
        key: array.reshape(len(array), pose_count, array.shape[1] // pose_count) for key, array in fields.items()
    }
    if "direction" in fields:
        rotation = conventions.convert_directions(by_pose["direction"], by_pose.get("up"))
    else:
        rotation = conventions.convert_rotations(by_pose["rotation"])
    # Loggers write a zero quaternion or a zero direction for an untracked device.
    norm = np.linalg.norm(rotation, axis=-1)
    is_valid = np.abs(norm - 1) < 0.1
    if np.sum(~is_valid & (norm > 0)) > max(int(is_valid.sum()), 5):
        kind = "vectors" if "direction" in fields else "quaternions"
        raise ValueError(f"most rotations of {name} are not unit {kind}")
    if "position" in fields:
        position = conventions.convert_lengths(by_pose["position"])
        # A placeholder is an identity pose. A hand with all joints at the origin is one, whatever their rotations.
        rows = np.flatnonzero(fields["position"][:, 0] == 0)
        is_placeholder = ~fields["position"][rows].any(axis=1)
        is_valid[rows[is_placeholder & (pose_count > 1 or (np.abs(rotation[rows, 0, :3]) < 1e-9).all(axis=1))]] = False
    else:
        position = np.full((len(rotation), 1, 0 if name in EYES else 3), np.nan)
    if offset:
        rotation = multiply_quaternions(rotation, np.array(offset, float))
    poses = [rotation, position] if name in EYES else [position, rotation]
    if "velocity" in fields:
        poses.append(conventions.convert_lengths(by_pose["velocity"]))
        poses.append(conventions.convert_angular_velocities(by_pose["angular_velocity"]))
    channels = np.concatenate(poses, axis=-1)
    channels[~is_valid] = np.nan
    return channels.reshape(len(channels), pose_count * channels.shape[-1])
