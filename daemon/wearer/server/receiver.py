"""The sample socket, which acts as a ZeroMQ PULL socket for the allowed accounts. The per-sample path starts here."""

import errno
import socket
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from wearer.common.addresses import is_ipv6, split_address
from wearer.protocol.accounts import OtherAccountError, verify_peer
from wearer.protocol.wire import InvalidMessageError, decode_message
from wearer.protocol.zmtp import FrameParser, HandshakeError, encode_handshake
from wearer.server.registry import StreamRegistry
from wearer_models.core.errors import WearerError

MAX_CONNECTIONS = 256
THROTTLED_RATE_HZ = 500
"""While storage lags, a publisher is read at this rate. That exceeds a headset's, so only a fast replay waits."""
_MAX_THROTTLE_DELAY_S = 1.0
_READ_BYTES = 256 << 10
_BACKLOG_BYTES = 64 << 10


@dataclass(slots=True)
class _Connection:
    socket: socket.socket
    parser: FrameParser = field(default_factory=lambda: FrameParser(b"PUSH"))
    throttle_end_s: float = 0.0


def bind_listener(address: str) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if is_ipv6(address) else socket.AF_INET)
    if sys.platform == "win32":
        # Otherwise another account could bind the same port, and take over its connections.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
    else:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(split_address(address))
        listener.listen()
    except OSError as error:
        listener.close()
        hint = "; stop what is using it, or choose another with --listen" if error.errno == errno.EADDRINUSE else ""
        raise WearerError(f"cannot listen on {address}: {error.strerror}{hint}") from None
    listener.setblocking(False)
    return listener


class SampleReceiver:
    """Accepts publishers on `listener`, and passes their messages to `registry`.

    Unread samples wait in the kernel's buffers, which costs no wake-up and applies backpressure when they are full.
    """

    def __init__(self, listener: socket.socket, allowed_accounts: Sequence[str], registry: StreamRegistry) -> None:
        self._listener, self._allowed_accounts, self._registry = listener, allowed_accounts, registry
        self._connections: dict[int, _Connection] = {}
        self._buffer = memoryview(bytearray(_READ_BYTES))

    def list_descriptors(self, is_throttled: bool) -> list[int]:
        """Return the file descriptors to poll."""
        now_s = time.monotonic()
        due = (fd for fd, other in self._connections.items() if not is_throttled or other.throttle_end_s <= now_s)
        return [self._listener.fileno(), *due]

    def receive_messages(self, descriptors: Iterable[int]) -> bool:
        """Read once from each of the readable `descriptors`, and return whether one probably has more data."""
        has_backlog = False
        for descriptor in descriptors:
            if connection := self._connections.get(descriptor):
                try:
                    has_backlog |= self._read_connection(connection) >= _BACKLOG_BYTES
                except BlockingIOError:
                    pass
                except OSError as error:
                    self._connections.pop(descriptor).socket.close()
                    if isinstance(error, HandshakeError):
                        self._registry.reject_message(InvalidMessageError(str(error)))
            else:
                has_backlog |= self._accept_connection()
        return has_backlog

    def _accept_connection(self) -> bool:
        """Return whether a publisher was accepted."""
        try:
            peer, _ = self._listener.accept()
        except OSError:
            return False
        with suppress(OSError):
            try:
                verify_peer(peer, self._allowed_accounts)
                if len(self._connections) < MAX_CONNECTIONS:
                    peer.setblocking(False)
                    peer.send(encode_handshake(b"PULL"))
                    self._connections[peer.fileno()] = _Connection(peer)
                    return True
                cause = InvalidMessageError(f"{MAX_CONNECTIONS} publishers are connected already", "too_many_streams")
            except OtherAccountError as error:
                cause = InvalidMessageError(str(error), "other_account")
            self._registry.reject_message(cause)
        peer.close()
        return False

    def _read_connection(self, connection: _Connection) -> int:
        """Return the number of bytes that were read. Raise `OSError` at the end of the connection."""
        if not (size := connection.socket.recv_into(self._buffer)):
            raise ConnectionResetError
        parser, handle_message, message_count = connection.parser, self._registry.handle_message, 0
        for frame in parser.parse_messages(self._buffer[:size]):
            message_count += 1
            try:
                if isinstance(frame, InvalidMessageError):
                    raise frame
                handle_message(decode_message(frame))
            except InvalidMessageError as error:
                self._registry.reject_message(error)
        connection.throttle_end_s = time.monotonic() + min(message_count / THROTTLED_RATE_HZ, _MAX_THROTTLE_DELAY_S)
        if reply := parser.reply:
            parser.reply = b""
            with suppress(OSError):
                connection.socket.send(reply)
        return size
