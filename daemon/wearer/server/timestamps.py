"""Refuses samples whose timestamps cannot be a headset's clock in seconds."""

import numpy as np

from wearer.protocol.wire import InvalidMessageError
from wearer_models.core.samples import Samples, concatenate_samples
from wearer_models.core.steps import MAX_RATE_HZ

UNIT_SAMPLE_COUNT = 16
"""The time unit is decided from at least this many samples at the start of a stream."""
_MAX_UNIT_SAMPLE_COUNT = 256
MAX_BURST_SAMPLES = 10_000
_MAX_MEDIAN_INTERVAL_S = 0.9
"""In milliseconds, a rate of 1,000 Hz gives an interval of 1."""
_UNITS = (("milliseconds", 500), ("microseconds", 500e3), ("nanoseconds", np.inf))
"""Each unit with the sample interval of 2 Hz."""


class TimestampValidator:
    """Validates the consecutive batches of one stream."""

    def __init__(self) -> None:
        self.unit_error: str | None = None
        self._first_samples = concatenate_samples([])
        self._tokens = float(MAX_BURST_SAMPLES)

    def validate_batch(self, samples: Samples, duration_s: float) -> None:
        """Raise `InvalidMessageError` unless the batch, which advances the stream by `duration_s`, is acceptable."""
        if len(self._first_samples) < UNIT_SAMPLE_COUNT:
            self._first_samples = concatenate_samples([self._first_samples, samples[:_MAX_UNIT_SAMPLE_COUNT]])
            self.unit_error = self._find_unit_error()
        if self.unit_error:
            raise InvalidMessageError(self.unit_error, "wrong_time_unit")
        self._tokens = min(self._tokens + duration_s * MAX_RATE_HZ, MAX_BURST_SAMPLES)
        if len(samples) > self._tokens:
            cause = f"its stream has over {MAX_RATE_HZ} samples per second of `time`, which must advance in seconds"
            raise InvalidMessageError(cause, "too_fast")
        self._tokens -= len(samples)

    def _find_unit_error(self) -> str | None:
        if len(intervals := np.sort(np.diff(np.unique(self._first_samples.time)))) < 3:
            return None
        if (median := intervals[(len(intervals) - 1) // 2]) < _MAX_MEDIAN_INTERVAL_S:
            return None
        pc_times_ns = self._first_samples.pc_time_ns
        if pc_times_ns is not None and intervals.sum() < 2 * np.ptp(pc_times_ns) / 1e9:
            return None  # The PC's clock confirms that the source is this slow.
        unit = next(name for name, max_interval in _UNITS if median < max_interval)
        return f"its `time` advances by {median:.4g} per sample, so the time unit seems to be {unit}; send seconds"
