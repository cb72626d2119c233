"""Receives the daemon's events, and requests its status after each batch of them."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from wearer.common.home import Home
from wearer.protocol import client
from wearer.protocol.events import Event
from wearer.protocol.status import DaemonStatus
from wearer_models.core.errors import WearerError

_POLL_INTERVAL_S = 2.0
_BATCH_WINDOW_S = 0.2
"""Events within this window share one update, which bounds the refresh rate during a fast replay."""


@dataclass(frozen=True)
class Update:
    """New events and the status after them. If `status` is None, `error` contains the reason."""

    events: list[Event] = field(default_factory=list)
    status: DaemonStatus | None = None
    error: str = ""


def poll_updates(home: Home, stop: threading.Event) -> Iterator[Update]:
    """Yield updates from the daemon of `home` until `stop` is set, across restarts. This needs its own thread."""
    with client.Subscription(home) as subscription:
        events: list[Event] = []
        while not stop.is_set():
            try:
                yield Update(events, client.get_status(home, timeout_s=3.0))
            except (WearerError, OSError) as error:
                yield Update(error=str(error))
            events, deadline_s = [], time.monotonic() + _POLL_INTERVAL_S
            while not stop.is_set() and (wait_s := deadline_s - time.monotonic()) > 0:
                if event := subscription.receive_event(min(wait_s, _BATCH_WINDOW_S)):
                    events.append(event)
                    deadline_s = min(deadline_s, time.monotonic() + _BATCH_WINDOW_S)
