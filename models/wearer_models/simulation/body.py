"""The head and wrist poses of a standing person: postural sway, head turns and reaching."""

from collections.abc import Callable

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.quaternions import conjugate_quaternions, multiply_quaternions, rotate_vectors
from wearer_models.simulation.noise import compute_minimum_jerk
from wearer_models.simulation.traits import BandLimitedMotion, TraitSampler

type _Angle = FloatArray | float
type Pose = tuple[FloatArray, FloatArray]
"""Positions and quaternions, one row per timestamp."""

_NECK_TO_HEADSET = np.array([0.0, 0.1, -0.09])
_VELOCITY_STEP_S = 1e-3
# By knot rate in Hz, the typical amplitudes of x, y, z, pitch, yaw and roll.
_NECK_BANDS = {
    1.1: [0.006, 0.003, 0.006, 0.07, 0.16, 0.025],
    4.0: [0.001, 0.001, 0.001, 0.008, 0.012, 0.005],
    14.0: [1e-4, 1e-4, 1e-4, 8e-4, 8e-4, 6e-4],
}
_ARM_BANDS = {
    1.5: [0.015, 0.015, 0.015, 0.07, 0.07, 0.07],
    5.0: [0.002, 0.002, 0.002, 0.015, 0.015, 0.015],
    20.0: [1.5e-4, 1.5e-4, 1.5e-4, 0.002, 0.002, 0.002],
}


def convert_euler_angles(pitch: _Angle, yaw: _Angle, roll: _Angle = 0.0) -> FloatArray:
    """Return the quaternions that apply `roll`, then `pitch`, then `yaw`, in radians."""
    (cp, sp), (cy, sy), (cr, sr) = ((np.cos(angle / 2), np.sin(angle / 2)) for angle in (pitch, yaw, roll))
    x, y, z, w = cy * sp, sy * cp, -sy * sp, cy * cp
    return np.stack([x * cr + y * sr, y * cr - x * sr, z * cr + w * sr, w * cr - z * sr], axis=-1)


class Body:
    def __init__(self, sampler: TraitSampler) -> None:
        self.height = float(sampler.sample_values([1.71], 0.09, session_ratio=0)[0])
        floor_offset = sampler.session_rng.normal(0, 0.015)
        self._origin = np.insert(sampler.session_rng.uniform(-1, 1, 2), 1, floor_offset)
        self._heading = sampler.session_rng.uniform(-np.pi, np.pi)
        # x, y, z and heading of the trunk.
        self._trunk = BandLimitedMotion(sampler, {0.12: [0.08, 0.002, 0.08, 0.3], 0.9: [0.015, 0.004, 0.015, 0.04]})
        # x, y, z, pitch, yaw and roll.
        neck_height = 0.93 * self.height - 0.1
        self._posture = sampler.sample_values([0, neck_height, 0, -0.12, 0, 0], [0, 0, 0.02, 0.08, 0.03, 0.04])
        self._neck = BandLimitedMotion(sampler, _NECK_BANDS)
        dominant = int(sampler.person_rng.random() < 0.88)
        self._arms = [_Arm(sampler, self.height, side, side == dominant) for side in (0, 1)]

    def compute_head_pose(self, time: FloatArray) -> Pose:
        neck = self._posture + self._neck(time)
        position, rotation = self._transform_to_world(time, neck)
        return position + rotate_vectors(rotation, _NECK_TO_HEADSET), rotation

    def compute_grip_pose(self, side: int, time: FloatArray) -> Pose:
        """Return the grip pose of the left (`side` 0) or right (1) hand at each `time`."""
        return self._transform_to_world(time, self._arms[side](time))

    def _transform_to_world(self, time: FloatArray, local: FloatArray) -> Pose:
        trunk = self._trunk(time)
        heading = self._heading + trunk[:, 3]
        position = self._origin + trunk[:, :3] + rotate_vectors(convert_euler_angles(0.0, heading), local[:, :3])
        return position, convert_euler_angles(local[:, 3], heading + local[:, 4], local[:, 5])


class _Arm:
    def __init__(self, sampler: TraitSampler, height: float, side: int, dominant: bool) -> None:
        outward = 1 if side else -1
        self._rest = sampler.sample_values(
            [0.12 * height * outward, 0.62 * height, -0.16 * height, 0.3, 0.15 * outward, -0.3 * outward],
            [0.03, 0.05, 0.04, 0.2, 0.15, 0.2],
        )
        self._targets = sampler.create_noise(0.6, 6)
        self._reach = sampler.sample_scales([0.09, 0.13, 0.1, 0.35, 0.3, 0.3], 0.2) * (1 if dominant else 0.6)
        self._reach_s = min(sampler.sample_scale(0.7, 0.2), 1 / self._targets.rate_hz)
        self._sway = BandLimitedMotion(sampler, _ARM_BANDS)

    def __call__(self, time: FloatArray) -> FloatArray:
        target, previous, elapsed_s = self._targets.sample_steps(time)
        reach = previous + (target - previous) * compute_minimum_jerk(elapsed_s / self._reach_s)[:, None]
        return np.asarray(self._rest + reach * self._reach + self._sway(time))


def compute_pose_and_velocity(get_pose: Callable[[FloatArray], Pose], time: FloatArray) -> tuple[FloatArray, ...]:
    """Return the poses (7 columns) and the linear and angular velocities in the play space (6 columns)."""
    row_count = len(time)
    position, rotation = get_pose(np.concatenate([time, time + _VELOCITY_STEP_S]))
    delta_rotation = multiply_quaternions(rotation[row_count:], conjugate_quaternions(rotation[:row_count]))
    rotation_vector = 2 * delta_rotation[:, :3] * np.sign(delta_rotation[:, 3:])
    delta = np.hstack([position[row_count:] - position[:row_count], rotation_vector])
    return np.hstack([position[:row_count], rotation[:row_count]]), delta / _VELOCITY_STEP_S
