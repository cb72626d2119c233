import json
import socket

import pytest

from wearer import WearerError
from wearer.outputs.overlay import OverlaySink
from wearer.protocol.events import PausedEvent, RecordingStartEvent, WearerChangedEvent


def test_overlay_receives_plain_text_for_recordings_and_live_changes():
    with socket.socket(type=socket.SOCK_DGRAM) as overlay:
        overlay.bind(("127.0.0.1", 0))
        overlay.settimeout(60)
        sink = OverlaySink(f"127.0.0.1:{overlay.getsockname()[1]}")
        sink.handle_event(PausedEvent(message=""))
        sink.handle_event(WearerChangedEvent("s", 1.0, "Replayed", None, is_replay=True))
        sink.handle_event(RecordingStartEvent("s", "id", None, message=""))
        sink.handle_event(WearerChangedEvent("s", 1.0, "<size=99>" + "咖" * 190, None))
        sink.handle_event(WearerChangedEvent("s", 2.0, None, "Anna"))
        messages = [json.loads(overlay.recv(16384)) for _ in range(3)]
    assert {message["messageType"] for message in messages} == {1}
    recording, named, withdrawn = (message["content"] for message in messages)
    assert "is recording" in recording
    assert "size=99" in named
    assert "<" not in named
    assert len(named.encode()) <= 256
    assert "no longer identifies you as Anna" in withdrawn


def test_overlay_address_must_be_loopback():
    with pytest.raises(WearerError, match="not a loopback address"):
        OverlaySink("overlay.invalid:42069")
