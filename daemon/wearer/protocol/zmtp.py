"""The subset of ZeroMQ's transport protocol (ZMTP 3.0, RFC 23) that PUSH and PULL sockets use without encryption.

libzmq cannot serve the sample socket: it sends before the peer's account can be checked, buffers a multipart message
of any size, and wakes a thread for each message.
"""

import struct
from collections.abc import Iterator
from typing import Literal

from wearer.protocol.wire import MAX_MESSAGE_BYTES, InvalidMessageError

type SocketType = Literal[b"PUSH", b"PULL"]

_MORE, _LONG, _COMMAND = 1, 2, 4
_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
_SOCKET_TYPE_PROPERTY = b"\x0bSocket-Type\x00\x00\x00\x04"
_LONG_HEADER = struct.Struct("!BQ")
_PING, _PONG, _READY = b"\x04PING", b"\x04PONG", b"\x05READY"


class HandshakeError(ConnectionError):
    """The peer is not a ZeroMQ socket of the expected type."""


def encode_frame(body: bytes, flags: int = 0) -> bytes:
    header = bytes((flags, len(body))) if len(body) < 256 else _LONG_HEADER.pack(flags | _LONG, len(body))
    return header + body


def encode_handshake(socket_type: SocketType) -> bytes:
    """Return everything that a socket sends before its messages."""
    return _GREETING + encode_frame(_READY + _SOCKET_TYPE_PROPERTY + socket_type, _COMMAND)


class FrameParser:
    """Splits the bytes from a peer of `peer_type` into messages. It holds at most `MAX_MESSAGE_BYTES` between calls.

    `is_ready` is true after the handshake. `reply` is the answer to a heartbeat, which the caller sends and clears.
    """

    def __init__(self, peer_type: SocketType) -> None:
        self.is_ready = False
        self.reply = b""
        self._peer_type = peer_type
        self._remainder = b""
        self._skipped_bytes = 0
        self._has_greeting = self._is_multipart = False

    def parse_messages(self, chunk: bytes | memoryview) -> Iterator[memoryview | InvalidMessageError]:
        """Yield each message that `chunk` completes, or the error for one that is skipped. Consume the whole result."""
        data = self._remainder + chunk
        view, offset, end = memoryview(data), self._skipped_bytes, len(data)
        if not self._has_greeting:
            self._has_greeting = _parse_greeting(data)
            offset, end = (len(_GREETING), end) if self._has_greeting else (0, 0)
        while offset + 2 <= end:
            if not (flags := data[offset]) & _LONG:
                start, size = offset + 2, data[offset + 1]
            elif (start := offset + _LONG_HEADER.size) <= end:
                size = _LONG_HEADER.unpack_from(data, offset)[1]
            else:
                break
            if start + size > end and size <= MAX_MESSAGE_BYTES:
                break
            offset = start + size
            if flags & _COMMAND or not self.is_ready:
                self._handle_command(data[start:offset])
            elif flags & _MORE or self._is_multipart:
                if not self._is_multipart:
                    yield InvalidMessageError("it has several frames, and a message is one frame", "multipart")
                self._is_multipart = bool(flags & _MORE)
            elif size > MAX_MESSAGE_BYTES:
                yield InvalidMessageError(f"it has {size} bytes, more than {MAX_MESSAGE_BYTES}", "oversized")
            else:
                yield view[start:offset]
        self._remainder, self._skipped_bytes = data[offset:], max(offset - len(data), 0)

    def _handle_command(self, body: bytes) -> None:
        if not self.is_ready:
            if not body.startswith(_READY) or (_SOCKET_TYPE_PROPERTY + self._peer_type).lower() not in body.lower():
                raise HandshakeError(f"its peer is not a ZeroMQ {self._peer_type.decode()} socket")
            self.is_ready = True
        elif body.startswith(_PING):
            self.reply = encode_frame(_PONG + body[7:23], _COMMAND)


def _parse_greeting(data: bytes) -> bool:
    """Return whether `data` contains the whole greeting. Raise `HandshakeError` as soon as it is known to be wrong."""
    if data[0] != 0xFF or (len(data) > 10 and data[10] < 3) or not b"NULL\0".startswith(data[12:17]):
        raise HandshakeError("its peer does not use ZeroMQ's protocol (ZMTP 3, without encryption)")
    return len(data) >= len(_GREETING)
