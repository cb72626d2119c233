"""Resamples poses to a uniform time grid, regardless of the input's rate, duplicates and losses.

Arrays are `[component, track, row]`, because numpy has a fixed overhead per inner loop, so the last axis must be long.
"""

from collections.abc import Sequence

import numpy as np

from wearer_models.core.arrays import BoolArray, Float32Array, FloatArray
from wearer_models.core.channels import COLUMN_INDEX, DEVICES, EYES, ROTATION
from wearer_models.core.steps import Step

RATE_HZ = 48

MAX_GAP_S = 0.15
"""No interpolation spans a longer interval: the part was frozen or absent in it."""

MAX_SPEED_M_S = 12.0
MAX_JUMP_M = 0.1
"""A displacement above `MAX_JUMP_M + MAX_SPEED_M_S * interval` is a loss or recovery of tracking."""

MAX_ANGULAR_SPEED_RAD_S = 30.0
MAX_ANGULAR_JUMP_RAD = 0.3
"""The same limit for the head's rotation."""

MAX_COORDINATE = 1e5

# A track is a position or a rotation, because a device can lose one and keep the other. Positions get a fourth
# component of zeros, so that all tracks go through the same arithmetic at once.
POSITIONS = slice(0, len(DEVICES))
ROTATIONS = slice(len(DEVICES), None)
TRACK_COLUMNS = np.array(
    [[COLUMN_INDEX[f"{device}_{channel}"] for channel in ("px", "py", "pz", "px")] for device in DEVICES]
    + [[COLUMN_INDEX[f"{part}_{channel}"] for channel in ROTATION] for part in DEVICES + EYES]
).T.copy()
_HEAD_ROTATION = ROTATIONS.start
_HEAD_TRACKS = slice(0, _HEAD_ROTATION + 1, _HEAD_ROTATION)
_TRACKS = np.arange(TRACK_COLUMNS.shape[1])[:, None]
_TAPS_S = np.array([[-0.5], [0.0]]) / RATE_HZ
# The distance between two quaternions is about half the angle between them.
_MAX_JUMPS = np.array([[MAX_JUMP_M]] * len(DEVICES) + [[MAX_ANGULAR_JUMP_RAD / 2]])
_MAX_SPEEDS = np.array([[MAX_SPEED_M_S]] * len(DEVICES) + [[MAX_ANGULAR_SPEED_RAD_S / 2]])
_NEIGHBOURS = np.array([-1, 0])[:, None, None]


def compute_dot_product(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the dot product along axis 0, for which `vecdot` takes two to three times as long."""
    return np.asarray(np.add.reduce(first * second))


def is_rotation(l1_norm: FloatArray) -> BoolArray:
    """Return whether a quaternion with the L1 norm `l1_norm` is approximately of unit length."""
    return np.asarray(np.abs(l1_norm - 1.5) < 1)


class Resampler:
    """Resamples one contiguous segment at times at least `MAX_GAP_S` before the end of the newest step.

    With that delay, both neighbours of each grid time have arrived, so no result depends on later samples.
    """

    def __init__(self) -> None:
        self._time: FloatArray = np.empty(0)
        self._tracks: Float32Array = np.empty((*TRACK_COLUMNS.shape, 0), np.float32)

    def resample_steps(self, steps: Sequence[Step], grid: FloatArray) -> FloatArray:
        """Consume the next `steps`, and return the poses at the times `grid`, with NaN where a track is lost."""
        time = np.concatenate([self._time, *[step.time for step in steps]])
        values = np.concatenate([self._tracks, *[step.values.T[TRACK_COLUMNS] for step in steps]], axis=-1)
        values[3, POSITIONS] = 0
        first_kept = max(int(time.searchsorted(grid[-1] - MAX_GAP_S)) - 1, 0)
        self._time, self._tracks = time[first_kept:].copy(), values[..., first_kept:].copy()

        # Anti-aliasing: average two taps that are half a grid interval apart.
        taps = _interpolate_tracks(time, values, (grid + _TAPS_S).ravel())
        earlier = taps[..., : len(grid)]
        poses = earlier + _align_signs(taps[..., len(grid) :], earlier)
        poses[:, POSITIONS] /= 2
        rotations = poses[:, ROTATIONS]
        rotations /= np.sqrt(compute_dot_product(rotations, rotations))
        return poses


def _align_signs(poses: FloatArray, reference: FloatArray) -> FloatArray:
    """Negate the quaternions of `poses` in place where their dot product with `reference` is negative."""
    rotations = poses[:, ROTATIONS]
    rotations *= np.copysign(1.0, compute_dot_product(rotations, reference[:, ROTATIONS]))
    return poses


def _interpolate_tracks(time: FloatArray, values: Float32Array, grid: FloatArray) -> FloatArray:
    # With the tracks flattened, one search finds the new readings before and after each grid time in all tracks.
    (readings,) = _find_new_readings(values).ravel().nonzero()
    if not len(readings):
        return np.full((*TRACK_COLUMNS.shape, len(grid)), np.nan)
    first = _TRACKS * len(time)
    following = readings.searchsorted(first + time.searchsorted(grid, "right"))
    neighbours = readings.take(following + _NEIGHBOURS, mode="clip")
    start, stop = values.reshape(len(values), -1).take(neighbours, axis=1).astype(float).swapaxes(0, 1)
    before, after = rows = neighbours - first
    start_s, end_s = time.take(rows, mode="clip")

    span_s, delta = end_s - start_s, _align_signs(stop, start) - start
    valid = (before >= 0) & (before < after) & (after < len(time)) & (span_s <= MAX_GAP_S)
    limited = slice(len(_MAX_JUMPS))
    max_distance = _MAX_JUMPS + _MAX_SPEEDS * span_s[limited]
    valid[limited] &= compute_dot_product(delta[:, limited], delta[:, limited]) < max_distance**2
    return np.asarray(start + np.where(valid, (grid - start_s) / span_s, np.nan) * delta)


def _find_new_readings(values: Float32Array) -> BoolArray:
    """Return the mask `[track, row]` of readings that are plausible and differ from the previous one.

    Runtimes report the origin and the identity rotation for a device that has lost tracking, so neither is a reading.
    """
    magnitudes = np.abs(values)  # A repeated quaternion may come with the other sign.
    l1_norms = np.add.reduce(magnitudes)
    is_plausible: BoolArray = (l1_norms < MAX_COORDINATE) & (l1_norms > magnitudes[3])
    is_plausible[ROTATIONS] &= is_rotation(l1_norms[ROTATIONS])
    has_changed = np.logical_or.reduce(magnitudes[..., 1:] != magnitudes[..., :-1])
    # With rounded values, a slow head's position stays equal over several readings while its rotation changes.
    has_changed[_HEAD_TRACKS] = has_changed[0] | has_changed[_HEAD_ROTATION]
    is_plausible[:, 1:] &= has_changed
    return is_plausible
