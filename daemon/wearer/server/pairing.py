"""Detects that `wearer capture` sends the same headset as a tap, whose stream has more sensors and is preferred.

The two streams have different clocks, origins and yaw, so they are compared by the head's tilt at equal `pc_ns`.
"""

from collections.abc import Iterable

import numpy as np

from wearer_models.core.arrays import Float64Array
from wearer_models.core.channels import PARTS
from wearer_models.core.samples import Samples, concatenate_samples

TAP_SOURCE = "alvr"
CAPTURE_SOURCES = ("openvr", "openxr")
_WINDOW_S = 6.0
_MAX_LATENCY_S = 0.15
"""The largest difference between the times at which the two sources report one pose."""
_MAX_TAP_LAG_S = 2.0
"""A tap whose samples are this much older than those of `capture` has stopped."""
_MAX_UNCERTAIN_S = 3.0
"""How long a new stream waits for a match that is uncertain."""
_COMPARED_SAMPLE_COUNT = 24
_MAX_TRACK_LENGTH = 4096
_SAME_LIMITS = np.radians(0.03), 0.15
_DIFFERENT_LIMITS = np.radians(1.0), 0.6
"""Limits for the distance between two tracks: in radians, and as a fraction of the spread of the tilt."""


class TiltTrack:
    """The direction of the vertical in head coordinates, over the last `_WINDOW_S` of a stream. Times are the PC's."""

    def __init__(self) -> None:
        self.times_s = np.empty(0)
        self.directions = np.empty((0, 3))
        self.end_s = -np.inf

    def add_samples(self, samples: Samples) -> None:
        x, y, z, w = samples.values[:, PARTS["head"].columns][:, 3:].T.astype(np.float64)
        with np.errstate(invalid="ignore"):
            new_directions = np.stack([2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)], axis=1)
        times_s = np.concatenate([self.times_s, _get_pc_times_s(samples)])
        directions, self.end_s = np.concatenate([self.directions, new_directions]), times_s[-1]
        is_kept = (abs(times_s - self.end_s) <= _WINDOW_S) & np.isfinite(directions).all(axis=1)
        self.times_s, self.directions = times_s[is_kept][-_MAX_TRACK_LENGTH:], directions[is_kept][-_MAX_TRACK_LENGTH:]

    def compare_track(self, tap: TiltTrack) -> bool | None:
        """Return whether `tap` shows the same head, or None if that is uncertain."""
        if not len(tap.times_s):
            return None
        rows = np.flatnonzero((self.times_s >= tap.times_s[0]) & (self.times_s <= tap.times_s[-1]))
        if len(rows) < _COMPARED_SAMPLE_COUNT:
            return None
        rows = rows[:: len(rows) // _COMPARED_SAMPLE_COUNT]
        directions = self.directions[rows]
        distances = np.linalg.norm(directions[:, None] - tap.directions, axis=2)
        distances[abs(self.times_s[rows, None] - tap.times_s) > _MAX_LATENCY_S] = np.inf
        if not len(nearest := (nearest := distances.min(axis=1))[nearest < np.inf]):
            return None
        distance, spread = nearest.mean(), np.linalg.norm(directions - directions.mean(axis=0), axis=1).mean()
        if distance <= max(_SAME_LIMITS[0], _SAME_LIMITS[1] * spread):
            return True
        return False if distance > max(_DIFFERENT_LIMITS[0], _DIFFERENT_LIMITS[1] * spread) else None


class DuplicateFilter:
    """Withholds the samples of a `capture` stream that a tap sends too. `tap` is then that tap's track."""

    def __init__(self) -> None:
        self.tap: TiltTrack | None = None
        self._track = TiltTrack()
        self._held: list[Samples] = []
        self._is_starting = True

    def filter_samples(self, samples: Samples, taps: Iterable[TiltTrack]) -> Samples | None:
        """Return the samples that can now be processed. While the match with one of `taps` is uncertain, they wait."""
        self._track.add_samples(samples)
        held, self._held = concatenate_samples([*self._held, samples]), []
        times_s = _get_pc_times_s(held)
        current_taps = [tap for tap in taps if -_WINDOW_S < self._track.end_s - tap.end_s < _MAX_TAP_LAG_S]
        matches = {tap: self._track.compare_track(tap) for tap in current_taps}
        if not self.tap or matches.get(self.tap) is False:
            self.tap = next((tap for tap, is_same in matches.items() if is_same), None)
        if self.tap:
            held = held[int(np.searchsorted(times_s, self.tap.end_s, "right")) :]
            is_waiting = self._track.end_s - self.tap.end_s < _MAX_TAP_LAG_S
        else:
            is_waiting = self._is_starting and None in matches.values() and float(np.ptp(times_s)) < _MAX_UNCERTAIN_S
        if is_waiting and len(held) < _MAX_TRACK_LENGTH:
            self._held = [held]
            return None
        self.tap, self._is_starting = None, False
        return held

    def take_held_samples(self) -> Samples | None:
        """Remove the waiting samples, and return them unless a tap has matched."""
        held, self._held = self._held, []
        return held[0] if held and not self.tap else None


def _get_pc_times_s(samples: Samples) -> Float64Array:
    assert samples.pc_time_ns is not None
    return samples.pc_time_ns / 1e9
