"""The event sink for subscribers in other processes."""

import msgspec
import zmq

from wearer.protocol.events import Event


class ZeroMqSink:
    """Sends each event on the PUB socket `socket` as two frames: its name, and its msgpack map.

    Sending never blocks. A subscriber that is 1,000 events behind misses events.
    """

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket

    def handle_event(self, event: Event) -> None:
        self._socket.send_multipart([event.name.encode(), msgspec.msgpack.encode(event)])
