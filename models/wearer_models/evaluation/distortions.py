"""Simulated distortions of real recordings, for augmentation and for tests of robustness.

Each function returns a modified copy of `samples`. Those that take `rng` draw their noise from it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.signal import butter, iirpeak, lfilter

from wearer_models.core.arrays import FloatArray, IndexArray
from wearer_models.core.channels import PARTS, POSITION
from wearer_models.core.quaternions import (
    align_quaternion_signs,
    conjugate_quaternions,
    multiply_quaternions,
    rotate_vectors,
)
from wearer_models.core.samples import Samples

type Distortion = Callable[[Samples], Samples]
type Pose = tuple[FloatArray, FloatArray]
"""Positions `[sample, 3]` and quaternions `[sample, 4]`."""

_CONTROLLERS = ("left", "right")
_MIN_INTERVAL_S = 0.01


def repeat_poses(samples: Samples, rate_hz: float) -> Samples:
    """Update the values at about `rate_hz`, and at most every second sample, while the timestamps advance."""
    repeat_count = max(round(_estimate_rate(samples) / rate_hz), 2)
    return replace(samples, values=samples.values[np.arange(len(samples)) // repeat_count * repeat_count])


def drop_samples(samples: Samples, rng: np.random.Generator, fraction: float) -> Samples:
    """Remove a random `fraction` of the samples, except the first and the last."""
    is_kept = rng.random(len(samples)) >= fraction
    is_kept[[0, -1]] = True
    return Samples(samples.time[is_kept], samples.values[is_kept])


def jitter_timestamps(samples: Samples, rng: np.random.Generator, deviation_s: float) -> Samples:
    return replace(samples, time=np.sort(samples.time + rng.normal(0, deviation_s, len(samples))))


def simulate_polling(samples: Samples, rng: np.random.Generator) -> Samples:
    """Resample as ALVR does: at 216 to 360 Hz, repeating the last reading, with up to 1.5 ms of jitter."""
    time = np.arange(samples.time[0], samples.time[-1], 1 / rng.choice([216, 270, 360]))
    rows = samples.time.searchsorted(time, "right") - 1
    is_sent = time - samples.time[rows] < 0.1
    return Samples(time[is_sent] + rng.uniform(-0.0015, 0.0015, is_sent.sum()), samples.values[rows[is_sent]])


def add_head_noise(
    samples: Samples, rng: np.random.Generator, deviations: FloatArray | float, correlation: float = 0.0
) -> Samples:
    """Add noise with `deviations` (3 in metres, 3 in radians) and the lag-1 autocorrelation `correlation`."""
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(len(samples), 6)), axis=0)
    return _displace_head(samples, noise * deviations)


def add_head_vibration(
    samples: Samples, rng: np.random.Generator, amplitudes: FloatArray, frequency_hz: float, quality_factor: float
) -> Samples:
    """Add one narrow-band signal along `amplitudes` (3 in metres, 3 in radians), as a fan or a loose strap does."""
    rate_hz = _estimate_rate(samples)
    peak = iirpeak(min(frequency_hz, 0.45 * rate_hz), quality_factor, rate_hz)
    signal = lfilter(*peak, rng.normal(size=len(samples)))
    return _displace_head(samples, np.outer(signal / signal.std(), amplitudes))


def add_head_steps(samples: Samples, rng: np.random.Generator, size: float, rate_hz: float) -> Samples:
    """Add steps of about `size` metres and radians at `rate_hz`, as a tracker does when it corrects its map."""
    has_step = rng.random((len(samples), 1)) < rate_hz / _estimate_rate(samples)
    return _displace_head(samples, np.cumsum(has_step * rng.normal(0, size, (len(samples), 6)), axis=0))


def quantize_head(samples: Samples, position_step_m: float, quaternion_step: float) -> Samples:
    position, rotation = _get_pose(samples)
    position = np.round(position / position_step_m) * position_step_m
    return _set_pose(samples, position, np.round(rotation / quaternion_step) * quaternion_step)


def extrapolate_head(samples: Samples, latency_s: float, lag: int = 2) -> Samples:
    """Move the head on by `latency_s` along its velocity over the last `lag` samples, as ALVR 20 and OpenVR do."""
    return _displace_head(samples, _compute_head_velocity(samples, lag) * latency_s)


def predict_lost_poses(samples: Samples, rng: np.random.Generator, mean_gap_length: float) -> Samples:
    """Replace random runs of head poses by dead reckoning, as a streamer does while tracking packets are late."""
    lengths = np.where(rng.random(len(samples)) < 0.35, rng.geometric(1 / mean_gap_length, len(samples)), 1)
    received = np.cumsum(lengths) - lengths[0]
    rows: IndexArray = received[received.searchsorted(np.arange(len(samples)), "right") - 1]
    position, rotation = _get_pose(samples)
    displacements = _compute_head_velocity(samples, 1)[rows] * (samples.time - samples.time[rows])[:, None]
    return _displace_head(_set_pose(samples, position[rows], rotation[rows]), displacements)


def smooth_head(samples: Samples, cutoff_hz: float, order: int = 1) -> Samples:
    """Apply a causal Butterworth low-pass filter to the head pose."""
    coefficients = butter(order, min(2 * cutoff_hz / _estimate_rate(samples), 0.9))
    position, rotation = _get_pose(samples)
    position, rotation = (
        lfilter(*coefficients, np.nan_to_num(values - values[0]), axis=0) + values[0] + 0 * values
        for values in (position, align_quaternion_signs(rotation))
    )
    return _set_pose(samples, position, _normalize_quaternions(rotation))


def remount_headset(samples: Samples, offset: FloatArray) -> Samples:
    """Shift and rotate the headset on the head by `offset` (3 in metres, 3 in radians, in the headset's axes)."""
    displacements = np.tile(offset, (len(samples), 1))
    displacements[:, :3] = rotate_vectors(_get_pose(samples)[1], offset[:3])
    return _displace_head(samples, displacements)


def mirror_head(samples: Samples) -> Samples:
    position, rotation = _get_pose(samples)
    return _set_pose(samples, position * [-1, 1, 1], rotation * [1, -1, -1, 1])


def scale_speed(samples: Samples, factor: float) -> Samples:
    return replace(samples, time=samples.time / factor)


def keep_parts(samples: Samples, names: Sequence[str]) -> Samples:
    """Mark every part other than `names` as untracked."""
    values = np.full_like(samples.values, np.nan)
    for name in names:
        values[:, PARTS[name].columns] = samples.values[:, PARTS[name].columns]
    return replace(samples, values=values)


def remove_head_position(samples: Samples) -> Samples:
    position, rotation = _get_pose(samples)
    return _set_pose(samples, np.full_like(position, np.nan), rotation)


def insert_identity_poses(samples: Samples, interval_s: float) -> Samples:
    """Replace one head pose every `interval_s` by the identity pose, as a runtime does when it loses tracking."""
    position, rotation = _get_pose(samples)
    period = max(round(interval_s * _estimate_rate(samples)), 2)
    position[period // 2 :: period] *= 0
    rotation[period // 2 :: period] = 0, 0, 0, 1
    return _set_pose(samples, position, rotation)


def copy_head_to_controllers(samples: Samples) -> Samples:
    return _set_controller_poses(samples, [_get_pose(samples)] * 2)


def swap_controllers(samples: Samples) -> Samples:
    return _set_controller_poses(samples, [_get_pose(samples, name) for name in reversed(_CONTROLLERS)])


def offset_controllers(samples: Samples, offset: FloatArray) -> Samples:
    """Shift both controllers by `offset[:3]` metres, and rotate them by `offset[3:]` radians in their own axes."""
    poses = [_displace_pose(_get_pose(samples, name), offset[None]) for name in _CONTROLLERS]
    return _set_controller_poses(samples, poses)


def _estimate_rate(samples: Samples) -> float:
    return 1 / max(float(np.median(np.diff(samples.time))), 1e-4) if len(samples) > 1 else 1.0


def _get_pose(samples: Samples, device: str = "head") -> Pose:
    position, rotation = np.split(samples.values[:, PARTS[device].columns].astype(float), [len(POSITION)], axis=1)
    return position, rotation


def _set_pose(samples: Samples, position: FloatArray, rotation: FloatArray, device: str = "head") -> Samples:
    values = samples.values.copy()
    values[:, PARTS[device].columns] = np.concatenate([position, rotation], axis=1)
    return replace(samples, values=values)


def _set_controller_poses(samples: Samples, poses: Sequence[Pose]) -> Samples:
    for device, pose in zip(_CONTROLLERS, poses, strict=True):
        samples = _set_pose(samples, *pose, device)
    return samples


def _normalize_quaternions(quaternions: FloatArray) -> FloatArray:
    return np.asarray(quaternions / (np.linalg.norm(quaternions, axis=1, keepdims=True) + 1e-12))


def _displace_pose(pose: Pose, displacements: FloatArray) -> Pose:
    angles = np.linalg.norm(displacements[:, 3:], axis=1, keepdims=True)
    increments = np.concatenate([displacements[:, 3:] * np.sinc(angles / (2 * np.pi)) / 2, np.cos(angles / 2)], axis=1)
    return pose[0] + displacements[:, :3], multiply_quaternions(pose[1], increments)


def _displace_head(samples: Samples, displacements: FloatArray) -> Samples:
    """Add `displacements`: a translation in the play space, then a rotation vector in the head's axes."""
    return _set_pose(samples, *_displace_pose(_get_pose(samples), displacements))


def _compute_head_velocity(samples: Samples, lag: int) -> FloatArray:
    position, rotation = _get_pose(samples)
    earlier = np.maximum(np.arange(len(samples)) - lag, 0)
    increments = multiply_quaternions(conjugate_quaternions(rotation[earlier]), rotation)
    changes = np.concatenate([position - position[earlier], increments[:, :3] * np.copysign(2, increments[:, 3:])], 1)
    return np.asarray(changes / np.maximum(samples.time - samples.time[earlier], _MIN_INTERVAL_S)[:, None])
