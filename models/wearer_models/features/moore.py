"""The features of Moore et al. (sections 4 and 6): statistics of selected devices and pose representations."""

from collections.abc import Sequence

import numpy as np

from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import POSE, POSITION, ROTATION
from wearer_models.core.quaternions import compute_rotation_matrices
from wearer_models.core.steps import Step
from wearer_models.features.readings import Readings, fill_missing_values, read_part, stack_readings
from wearer_models.features.statistics import StatisticsFeaturizer, get_statistic_names

REPRESENTATIONS = {
    "position": POSITION,
    "euler": ("yaw", "pitch", "roll"),
    "quaternion": ROTATION,
    "6d": ("xx", "xy", "xz", "yx", "yy", "yz"),
}
"""The channels of each representation. 6D is the device's rotated x and y axes (Zhou et al. 2019)."""

MAX_INTERVAL_S = 0.25
"""No derivative is computed across a longer gap."""
MIN_INTERVAL_S = 0.001
"""The lower bound on a derivative's interval: timestamps in a burst are closer than the measurements were."""


def get_feature_names(devices: Sequence[str], representations: Sequence[str]) -> tuple[str, ...]:
    """Return the column names of `MooreFeaturizer` for `devices` and `representations`."""
    channels = [channel for name in representations for channel in REPRESENTATIONS[name]]
    return get_statistic_names(f"{device}_{channel}" for device in devices for channel in channels)


class MooreFeaturizer(StatisticsFeaturizer):
    """Computes the feature set `body`. A derivative includes the last sample of the previous step."""

    def __init__(
        self, block_s: float, hop_s: float, devices: Sequence[str], representations: Sequence[str], derivative: bool
    ) -> None:
        super().__init__(block_s, hop_s, {"body": self._read_step}, tuple(devices), tuple(representations), derivative)
        self._devices, self._representations, self._derivative = devices, representations, derivative
        self._last_time = -np.inf
        self._last_poses = np.full((len(devices), len(POSE), 1), np.nan, np.float32)

    def _read_step(self, step: Step) -> Readings | None:
        parts = [read_part(step.values, device) for device in self._devices]
        readings = stack_readings(parts, [len(POSE)] * len(parts))
        if readings is None:
            self._last_time = -np.inf
            return None
        poses = readings.reshape(len(self._devices), len(POSE), -1)
        if not self._derivative:
            converted = [_convert_poses(poses, name) for name in self._representations]
            return np.concatenate(converted, axis=1).reshape(-1, len(step.time))

        intervals = np.diff(step.time, prepend=-np.inf if step.after_break else self._last_time)
        intervals = np.where(intervals > MAX_INTERVAL_S, np.nan, np.maximum(intervals, MIN_INTERVAL_S))
        poses = np.concatenate([self._last_poses, poses], axis=2)
        self._last_time, self._last_poses = step.time[-1], poses[..., -1:]
        differences = [_compute_differences(_convert_poses(poses, name), name) for name in self._representations]
        rates = (np.concatenate(differences, axis=1) / intervals).astype(np.float32).reshape(-1, len(step.time))
        fill_missing_values(rates)
        return rates


def _convert_poses(poses: Readings, representation: str) -> Readings:
    """Convert `poses` `[device, pose channel, sample]` to `[device, channel of representation, sample]`."""
    if representation == "position":
        return poses[:, : len(POSITION)]
    quaternions = poses[:, len(POSITION) :]
    if representation == "quaternion":
        return quaternions
    matrix = compute_rotation_matrices(quaternions.swapaxes(0, 1))
    if representation == "6d":
        return np.concatenate([matrix[:, 0], matrix[:, 1]]).swapaxes(0, 1)
    # Rotation order Y, X, Z, as in Unity, which recorded the paper's data.
    pitch = np.arcsin(np.clip(-matrix[1, 2], -1, 1))
    return np.stack([np.arctan2(matrix[0, 2], matrix[2, 2]), pitch, np.arctan2(matrix[1, 0], matrix[1, 1])], axis=1)


def _compute_differences(readings: Readings, representation: str) -> Float32Array:
    """Return the differences between consecutive samples of `readings`, along the shortest arc for rotations."""
    before, after = readings[..., :-1], readings[..., 1:]
    if representation == "quaternion":
        before = np.where((before * after).sum(axis=1, keepdims=True) < 0, -before, before)
    differences: Float32Array = after - before
    if representation == "euler":
        differences -= np.round(differences / (2 * np.pi)) * (2 * np.pi)
    return differences
