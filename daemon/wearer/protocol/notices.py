"""The texts that tell the wearer, who cannot see the desktop, about an event."""

from wearer.common.text import escape_unprintable
from wearer.protocol.events import Event, RecordingStartEvent, WearerChangedEvent

RECORDING_NOTICE = "Wearer is recording the headset's sensors. `wearer pause` stops it."
_MAX_NAME_BYTES = 160
"""SteamVR limits a notification to 256 bytes."""


def format_headset_notice(event: Event) -> str | None:
    """Return the notice for `event`, which must contain names instead of ids, or None if it needs none."""
    match event:
        case RecordingStartEvent():
            return RECORDING_NOTICE
        case WearerChangedEvent(is_replay=False, user=str(name)):
            return f"Wearer has identified you as {_truncate_name(name)}."
        case WearerChangedEvent(is_replay=False, previous_user=str(name)):
            return f"Wearer no longer identifies you as {_truncate_name(name)}."
    return None


def _truncate_name(name: str) -> str:
    return escape_unprintable(name).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
