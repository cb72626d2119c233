"""Monotonic stream time from timestamps that may repeat, decrease or restart."""

import numpy as np

from wearer_models.core.arrays import Float64Array

RESTART_THRESHOLD_S = 1.0
"""A larger decrease between timestamps is a restart of the source's clock. A smaller one is an out-of-order sample."""


class StreamClock:
    """Converts the timestamps of one stream to non-decreasing seconds since its first sample.

    The result does not depend on how the timestamps are split between calls.

    >>> StreamClock().convert_timestamps(np.array([50.0, 50.5, 50.25, 51.0, 7.0, 7.5])).tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0, 1.5]
    """

    def __init__(self) -> None:
        self.elapsed_s = 0.0
        self._previous_timestamp = np.inf
        self._restart_timestamp = 0.0
        self._restart_elapsed_s = 0.0

    def convert_timestamps(self, timestamps: Float64Array) -> Float64Array:
        """Return the elapsed seconds at each of the stream's next `timestamps`, and advance `elapsed_s` to the last."""
        elapsed_s = np.empty(len(timestamps))
        if not len(timestamps):
            return elapsed_s
        restarts = (np.flatnonzero(timestamps[1:] < timestamps[:-1] - RESTART_THRESHOLD_S) + 1).tolist()
        for start, stop in zip([0, *restarts], [*restarts, len(timestamps)], strict=True):
            if timestamps[start] < self._previous_timestamp - RESTART_THRESHOLD_S:
                self._restart_timestamp, self._restart_elapsed_s = float(timestamps[start]), self.elapsed_s
            shifted = timestamps[start:stop] - self._restart_timestamp + self._restart_elapsed_s
            shifted[0] = max(shifted[0], self.elapsed_s)
            np.maximum.accumulate(shifted, out=elapsed_s[start:stop])
            self.elapsed_s, self._previous_timestamp = float(elapsed_s[stop - 1]), float(timestamps[stop - 1])
        return elapsed_s

    def get_timestamp(self, elapsed_s: float) -> float:
        """Return the source timestamp that corresponds to `elapsed_s`, assuming no further restart."""
        return elapsed_s - self._restart_elapsed_s + self._restart_timestamp
