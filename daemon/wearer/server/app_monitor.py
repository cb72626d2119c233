"""Tracks the running Steam app on a background thread, so that a slow lookup delays no write."""

import threading
import time
from contextlib import suppress

from wearer.system import steam

POLL_INTERVAL_S = 3.0


class AppMonitor:
    def __init__(self) -> None:
        self._app: str | None = None
        self._last_poll_s = -POLL_INTERVAL_S
        self._thread: threading.Thread | None = None

    def get_app(self) -> str | None:
        """Return the cached app, and start a lookup if the last one is `POLL_INTERVAL_S` old."""
        age_s = time.monotonic() - self._last_poll_s
        if age_s >= POLL_INTERVAL_S and not (self._thread and self._thread.is_alive()):
            self._last_poll_s += age_s
            self._thread = threading.Thread(target=self._update_app, daemon=True)
            self._thread.start()
            if age_s > 2 * POLL_INTERVAL_S:
                # A recording is about to start, and a stale app would split it immediately.
                self._thread.join(0.2)
        return self._app

    def _update_app(self) -> None:
        with suppress(OSError):
            self._app = steam.get_running_app()
