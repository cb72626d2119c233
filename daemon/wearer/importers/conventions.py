"""Converts a logger's units, axes and rotation format to those of OpenXR."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
lazy from scipy.spatial.transform import Rotation

from wearer_models.core.arrays import FloatArray
from wearer_models.core.errors import WearerError
from wearer_models.core.quaternions import multiply_quaternions

TIME_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ticks": 1e7, "ns": 1e9}
LENGTH_UNITS = {"m": 1.0, "cm": 100.0, "mm": 1000.0}
ANGLE_UNITS = {"degrees": 180 / np.pi, "radians": 1.0}
ROTATION_SIZES = {"quaternion": 4, "euler": 3, "6d": 6}
"""The number of components of each rotation format."""

_ENGINE_AXES = {"openxr": "right up back", "unity": "right up forward", "unreal": "forward right up"}
_DIRECTIONS = {"right": (0, 1), "left": (0, -1), "up": (1, 1), "down": (1, -1), "back": (2, 1), "forward": (2, -1)}


def parse_axes(axes: str) -> tuple[tuple[int, int], ...]:
    """Return the logger's axis index and its sign for OpenXR's x, y and z. `axes` is an engine or three directions.

    >>> parse_axes("unity")
    ((0, 1), (1, 1), (2, -1))
    """
    words = _ENGINE_AXES.get(axes.casefold(), axes.casefold()).replace(",", " ").split()
    mapping = {_DIRECTIONS[word][0]: (i, _DIRECTIONS[word][1]) for i, word in enumerate(words) if word in _DIRECTIONS}
    if not len(words) == len(mapping) == 3:
        engines = ", ".join(_ENGINE_AXES)
        raise WearerError(f'axes must be one of {engines}, or three directions like "right up forward", not {axes!r}')
    return mapping[0], mapping[1], mapping[2]


@dataclass(frozen=True)
class Conventions:
    """A logger's units and coordinate system."""

    units_per_second: float
    units_per_meter: float
    units_per_radian: float
    axes: tuple[tuple[int, int], ...]
    rotation_format: str
    euler_order: str
    """The extrinsic rotation axes, in the order of application."""
    gaze_frame: str
    uses_rotators: bool = False
    """If true, Euler angles are Unreal's, whose roll and pitch turn in the opposite sense to its quaternions."""

    def convert_lengths(self, vectors: FloatArray) -> FloatArray:
        """Convert positions or linear velocities, `vectors[..., 3]`, to meters along OpenXR's axes."""
        return self._map_vectors(vectors) / self.units_per_meter

    def convert_angular_velocities(self, vectors: FloatArray) -> FloatArray:
        """Convert `vectors[..., 3]` to radians per second about OpenXR's axes."""
        return self._map_axial_vectors(vectors) / self.units_per_radian

    def convert_rotations(self, rotations: FloatArray) -> FloatArray:
        """Convert `rotations`, in `rotation_format` along the last axis, to OpenXR quaternions."""
        if self.rotation_format == "euler":
            # Yaw may accumulate beyond a full turn, but pitch and roll do not.
            if self.units_per_radian == 1 and np.sum((np.abs(rotations) > 7).sum(axis=-1) > 1) > len(rotations) / 4:
                raise ValueError("the Euler angles exceed a full turn, so angle_unit is not radians")
            signs = np.array([-1, -1, 1] if self.uses_rotators else [1, 1, 1])
            rotations = _convert_euler_angles(rotations * (signs / self.units_per_radian), self.euler_order)
        elif self.rotation_format == "6d":
            rotations = _convert_6d_rotations(rotations[..., :3], rotations[..., 3:])
        return np.concatenate([self._map_axial_vectors(rotations[..., :3]), rotations[..., 3:]], axis=-1)

    def convert_directions(self, forward: FloatArray, up: FloatArray | None) -> FloatArray:
        """Convert the vectors `forward` and `up` to OpenXR quaternions. Without `up`, they have no roll.

        The norm of each quaternion is that of `forward`, so that invalid vectors remain recognizable.
        """
        forward = self._map_vectors(forward)
        if up is not None:
            return _convert_6d_rotations(np.cross(forward, up := self._map_vectors(up)), up)
        x, y, z = np.unstack(forward, axis=-1)
        angles = np.stack([np.arctan2(y, np.hypot(x, z)), np.arctan2(-x, -z), np.zeros_like(x)], axis=-1)
        norms: FloatArray = np.linalg.norm(forward, axis=-1, keepdims=True)
        return _convert_euler_angles(angles, "zxy") * norms

    def _map_vectors(self, vectors: FloatArray) -> FloatArray:
        return np.stack([vectors[..., axis] * sign for axis, sign in self.axes], axis=-1)

    def _map_axial_vectors(self, vectors: FloatArray) -> FloatArray:
        # A change of handedness (determinant -1) negates axial vectors.
        determinant: int = round(np.linalg.det(self._map_vectors(np.eye(3))))
        return self._map_vectors(vectors) * determinant


def _convert_euler_angles(angles: FloatArray, order: str) -> FloatArray:
    def create_axis_rotation(axis: int) -> FloatArray:
        quaternions = np.zeros((*angles.shape[:-1], 4))
        quaternions[..., axis], quaternions[..., 3] = np.sin(angles[..., axis] / 2), np.cos(angles[..., axis] / 2)
        return quaternions

    return reduce(multiply_quaternions, (create_axis_rotation("xyz".index(axis)) for axis in reversed(order)))


def _convert_6d_rotations(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the quaternions of the rotation matrices whose first two columns are `x` and `y`.

    Columns that are not orthonormal give a zero quaternion, which means untracked.
    """
    z = np.cross(x, y)
    is_valid = np.abs(np.linalg.norm(np.stack([x, y, z]), axis=-1) - 1).max(axis=0) < 0.1
    quaternions = np.zeros((*x.shape[:-1], 4))
    if is_valid.any():
        quaternions[is_valid] = Rotation.from_matrix(np.stack([x, y, z], axis=-1)[is_valid]).as_quat()
    return quaternions
