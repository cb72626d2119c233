"""The publishing end of the wire, for every source that is written in Python."""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from wearer.common.addresses import parse_loopback_address
from wearer.common.progress import MessageCallback
from wearer.protocol.accounts import OtherAccountError
from wearer.protocol.connection import PushConnection
from wearer.protocol.wire import Encoder, StreamDescription
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import HEADSET_OFF, HEADSET_ON, Samples, create_untracked_values

_START_INTERVAL_S = 1.0
_LIVE_LINGER_S = 0.1


class Publisher:
    """Sends one stream to the daemon at the loopback `address`, and repeats its `start` message every second.

    If `blocking` is true, no sample is dropped: a send waits for the daemon, and raises `WearerError` after
    `timeout_s`. Otherwise a send never waits: a sample that cannot be sent is counted in `dropped_count`, and a marker
    is retried. `headset_off` is repeated after a reconnect, since the daemon may have restarted.

    Nothing is sent to a process of another account, unless that is in `allowed_accounts`. A blocking send then raises
    `OtherAccountError`; `warn` gets the same message, from a background thread.

    Use it as a context manager. Leaving the context without an exception sends `end`.
    """

    def __init__(
        self,
        address: str,
        stream_id: str,
        description: StreamDescription,
        *,
        blocking: bool,
        timeout_s: float = 30.0,
        allowed_accounts: Sequence[str] = (),
        warn: MessageCallback | None = None,
    ) -> None:
        self.dropped_count = 0
        self._address = parse_loopback_address(address)
        self._encoder = Encoder(stream_id, description)
        self._timeout_s = timeout_s if blocking else 0.0
        self._next_start_s = -math.inf
        self._last_timestamp_s = 0.0
        self._pending_markers: list[str] = []
        self._is_headset_off = False
        self._connection_count = 0
        self._connection = PushConnection(self._address, allowed_accounts, warn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None and self.sample_count and self.send_pending():
                self._send_frame(self._encoder.encode_end())
                self._connection.flush(self._timeout_s or _LIVE_LINGER_S)
        finally:
            self._connection.close()

    @property
    def sample_count(self) -> int:
        """The number of samples so far, including the dropped ones and the delivered markers."""
        return self._encoder.seq

    def wait_for_daemon(self, timeout_s: float) -> bool:
        """Return whether a daemon is connected within `timeout_s`."""
        is_connected = self._connection.wait_for_connection(timeout_s)
        if self._timeout_s and (refusal := self._connection.refusal):
            raise OtherAccountError(refusal)
        return is_connected

    def set_description(self, description: StreamDescription) -> None:
        """Send `description` before any later sample."""
        if description != self._encoder.description:
            self._encoder.description, self._next_start_s = description, -math.inf
            self.send_pending()

    def set_app(self, app: str | None) -> None:
        self.set_description(self._encoder.description._replace(app=app))

    def send_samples(self, samples: Samples, pc_times_ns: Iterable[int] | None = None) -> None:
        """Send at least one sample. See `Encoder.encode_samples` for `pc_times_ns`."""
        frames = self._encoder.encode_samples(samples, pc_times_ns)
        for row, timestamp_s in enumerate(samples.time.tolist()):
            is_ready, frame = self.send_pending(), next(frames)
            is_sent = is_ready and self._send_frame(frame)
            self.dropped_count += not is_sent
            self._last_timestamp_s = timestamp_s
            if marker := samples.markers.get(row):
                self._update_markers(marker, is_sent)

    def send_marker(self, marker: str) -> None:
        """Send `marker` before any later sample, on a sample that has no parts and repeats the last timestamp."""
        self._update_markers(marker, is_sent=False)
        self.send_pending()

    def send_pending(self) -> bool:
        """Send `start` if it is due, and the undelivered markers. Return whether a sample may follow.

        A source that has no samples to send calls this regularly.
        """
        if self._connection_count != self._connection.connection_count:
            self._connection_count, self._next_start_s = self._connection.connection_count, -math.inf
            if self._is_headset_off:
                self._update_markers(HEADSET_OFF, is_sent=False)
        if time.monotonic() >= self._next_start_s:
            if not self._send_frame(self._encoder.encode_start()):
                return False
            self._next_start_s = time.monotonic() + _START_INTERVAL_S
        while self._pending_markers:
            markers = {0: self._pending_markers[0]}
            sample = Samples(np.array([self._last_timestamp_s]), create_untracked_values(1), markers)
            if not self._send_frame(next(self._encoder.encode_samples(sample))):
                self._encoder.seq -= 1
                return False
            del self._pending_markers[0]
        return bool(self._timeout_s) or self._connection.flush(0)

    def _update_markers(self, marker: str, is_sent: bool) -> None:
        """Only the last occurrence of an undelivered marker is kept."""
        if marker in (HEADSET_OFF, HEADSET_ON):
            self._is_headset_off = marker == HEADSET_OFF
        if not is_sent:
            self._pending_markers = [*(other for other in self._pending_markers if other != marker), marker]

    def _send_frame(self, frame: bytes) -> bool:
        """Return whether `frame` was accepted."""
        deadline_s = time.monotonic() + self._timeout_s
        while not self._connection.send_message(frame, self._timeout_s):
            if not self._timeout_s:
                return False
            if (remaining_s := deadline_s - time.monotonic()) <= 0 or not self.wait_for_daemon(remaining_s):
                cause = f"no daemon has accepted a sample at {self._address} for {self._timeout_s:g} s"
                raise WearerError(f"{cause}; start one with `wearer run`")
        return True
