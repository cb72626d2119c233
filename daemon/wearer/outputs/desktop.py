"""The event sink for desktop notifications."""

import time

from wearer.protocol.events import Event, RecordingStartEvent
from wearer.protocol.notices import RECORDING_NOTICE
from wearer.system.notifications import show_notification

_MIN_INTERVAL_S = 30.0


class DesktopNotificationSink:
    """Shows a notification when a recording starts, at most once in `_MIN_INTERVAL_S`."""

    _next_notification_s = 0.0

    def handle_event(self, event: Event) -> None:
        if isinstance(event, RecordingStartEvent) and time.monotonic() >= self._next_notification_s:
            self._next_notification_s = time.monotonic() + _MIN_INTERVAL_S
            show_notification(RECORDING_NOTICE)
