"""The time base of stored durations and labels: stream time without its gaps."""

import numpy as np

from wearer_models.core.arrays import Float64Array
from wearer_models.core.clock import StreamClock

MAX_SAMPLE_INTERVAL_S = 5.0
"""A longer interval between two samples is a gap, and adds nothing to a duration."""


class RecordingClock:
    """Converts the timestamps of one recording to the seconds that were recorded since its first sample.

    >>> RecordingClock().convert_timestamps(np.array([50.0, 50.5, 1e9, 51.0, 51.5, 90.0, 91.0])).tolist()
    [0.0, 0.5, 0.5, 0.5, 1.0, 1.0, 2.0]
    """

    def __init__(self) -> None:
        self._stream_clock = StreamClock()
        self._gap_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return self._stream_clock.elapsed_s - self._gap_s

    def convert_timestamps(self, timestamps: Float64Array) -> Float64Array:
        """Return the recorded seconds at each of the next `timestamps`, and advance `elapsed_s` to the last."""
        previous_s = self._stream_clock.elapsed_s
        stream_times_s = self._stream_clock.convert_timestamps(timestamps)
        intervals_s = np.diff(stream_times_s, prepend=previous_s)
        gaps_s = self._gap_s + np.cumsum(intervals_s * (intervals_s > MAX_SAMPLE_INTERVAL_S))
        self._gap_s = float(gaps_s.max(initial=self._gap_s))
        return stream_times_s - gaps_s
