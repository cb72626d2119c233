"""Collects the daemon's notices for the headset."""

import threading
from collections import deque

from wearer.common.home import Home
from wearer.protocol.client import Subscription
from wearer.protocol.notices import format_headset_notice


def subscribe_to_notices(home: Home) -> deque[str]:
    """Return a queue that a background thread appends notices to, so that a stalled daemon delays no reading."""
    notices: deque[str] = deque(maxlen=2)

    def receive_notices() -> None:
        with Subscription(home) as subscription:
            while True:
                if (event := subscription.receive_event(60.0)) and (text := format_headset_notice(event)):
                    notices.append(text)

    threading.Thread(target=receive_notices, name="notices", daemon=True).start()
    return notices
