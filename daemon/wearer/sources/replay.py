"""Publishes stored samples like a live source, but waits for the daemon instead of dropping samples."""

import copy
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from wearer.protocol.publisher import Publisher
from wearer.protocol.wire import StreamDescription
from wearer_models.core.clock import StreamClock
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples

MAX_DELAY_S = 1.0
"""The longest sleep between samples, so that the stream does not time out. The timestamps keep the whole gap."""
_LOOP_GAP_S = 0.01


def replay_samples(
    batches: Iterable[Samples],
    address: str,
    speed: float,
    description: StreamDescription,
    report_waiting: Callable[[str], None],
    allowed_accounts: Sequence[str] = (),
) -> int:
    """Send `batches` to `address` as one stream, and return the number of samples.

    A `speed` of 1 is real time, and 0 is as fast as the daemon receives. `report_waiting` gets a message if no daemon
    is listening after 1 s.
    """
    if not 0 <= speed < np.inf:
        raise WearerError(f"the speed must be 0 or more, not {speed}")
    pacer, stream_id = _Pacer(speed), f"replay-{secrets.token_hex(3)}"
    with Publisher(address, stream_id, description, blocking=True, allowed_accounts=allowed_accounts) as publisher:
        for batch in filter(None, batches):
            if not publisher.sample_count:
                if not publisher.wait_for_daemon(1.0):
                    report_waiting(f"Waiting for a daemon at {address}")
                # Pacing starts after this send, which blocks until a daemon listens.
                publisher.send_pending()
            publisher.send_samples(batch, pacer.pace_samples(batch) if speed else None)
    return publisher.sample_count


class _Pacer:
    """Maps the timestamps of consecutive batches to the monotonic clock, `speed` times as fast as real time."""

    def __init__(self, speed: float) -> None:
        self._speed, self._clock, self._deadline_s = speed, StreamClock(), 0.0

    def pace_samples(self, batch: Samples) -> Iterator[int]:
        """For each sample, sleep until it is due and yield the PC's time in nanoseconds."""
        previous_s, self._deadline_s = self._clock.elapsed_s, self._deadline_s or time.monotonic()
        for interval_s in np.diff(self._clock.convert_timestamps(batch.time), prepend=previous_s).tolist():
            self._deadline_s += min(interval_s / self._speed, MAX_DELAY_S)
            if (remaining_s := self._deadline_s - time.monotonic()) > 0:
                time.sleep(remaining_s)
            yield time.time_ns()


def skip_samples(batches: Iterable[Samples], start_s: float) -> Iterator[Samples]:
    """Yield the samples from `start_s` seconds into the stream, and raise `WearerError` if there are none."""
    clock, has_samples = StreamClock(), False
    for batch in batches:
        if remainder := batch[int(np.searchsorted(clock.convert_timestamps(batch.time), start_s)) :]:
            has_samples = True
            yield remainder
    if not has_samples:
        raise WearerError(f"there are no samples from {start_s:g} s on: the recording is {clock.elapsed_s:.1f} s long")


def loop_samples(read_batches: Callable[[], Iterable[Samples]]) -> Iterator[Samples]:
    """Yield the result of `read_batches` endlessly, shifting each repetition's timestamps to follow the previous."""
    end_s = None
    while True:
        offset_s = None
        for batch in filter(None, read_batches()):
            if offset_s is None:
                offset_s = 0.0 if end_s is None else end_s + _LOOP_GAP_S - batch.time[0]
            yield copy.replace(batch, time=batch.time + offset_s)
            end_s = batch.time[-1] + offset_s
