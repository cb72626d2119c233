"""Collects a stream's messages, and decides when they are processed as one batch."""

import math
import time

from wearer.protocol.wire import SampleMessage

MAX_BUFFERED_SAMPLES = 1024
MAX_BUFFER_AGE_S = 0.65
"""The longest time, plus one tick, until a sample is queued for the journal. A complete block flushes it sooner."""
_WAKE_MARGIN_S = 0.015
"""From this long before a block is expected to be complete, each sample wakes the event loop."""
_REAL_TIME_TOLERANCE_S = 0.03
_MAX_DRIFT_PER_FLUSH_S = 0.002


class SampleBuffer:
    """The messages that have not been processed yet."""

    def __init__(self) -> None:
        self._messages: list[SampleMessage] = []
        self._age_s = 0.0

    def add_message(self, message: SampleMessage) -> bool:
        """Return whether the buffer is now full."""
        self._messages.append(message)
        return len(self._messages) >= MAX_BUFFERED_SAMPLES

    def advance_time(self, elapsed_s: float) -> bool:
        """Return whether the oldest message has now reached `MAX_BUFFER_AGE_S`."""
        self._age_s += elapsed_s if self._messages else 0.0
        return self._age_s >= MAX_BUFFER_AGE_S

    def take_messages(self) -> list[SampleMessage]:
        messages, self._messages, self._age_s = self._messages, [], 0.0
        return messages


class FlushScheduler:
    """Predicts when a stream completes its next block, so that the event loop can sleep until then.

    `next_block_time` is on the stream's clock, and `wake_time_s` on the PC's monotonic clock.
    """

    def __init__(self) -> None:
        self._min_lag_s = math.inf
        self.reset_schedule()

    def reset_schedule(self) -> None:
        """Make the next sample trigger a flush."""
        self.next_block_time, self.wake_time_s = -math.inf, 0.0

    def schedule_flush(self, next_block_time: float, last_timestamp: float, stream_time_s: float) -> None:
        """Update the prediction after a batch that ends at `last_timestamp`, `stream_time_s` into the stream.

        A real-time stream cannot complete a block sooner than its minimum lag behind the PC's clock allows.
        """
        lag_s = time.monotonic() - stream_time_s
        is_real_time = lag_s > self._min_lag_s - _REAL_TIME_TOLERANCE_S
        self._min_lag_s = min(lag_s, self._min_lag_s + _MAX_DRIFT_PER_FLUSH_S)
        arrival_s = self._min_lag_s + stream_time_s + next_block_time - last_timestamp
        self.next_block_time, self.wake_time_s = next_block_time, arrival_s - _WAKE_MARGIN_S if is_real_time else 0.0
