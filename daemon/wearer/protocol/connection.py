"""The publisher's PUSH socket, which checks the daemon's account before each connection carries a message."""

import select
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from wearer.common.addresses import split_address
from wearer.common.progress import MessageCallback
from wearer.protocol.accounts import OtherAccountError, verify_peer
from wearer.protocol.zmtp import FrameParser, encode_frame, encode_handshake

_RETRY_INTERVAL_S = 0.1
_HANDSHAKE_TIMEOUT_S = 2.0
_SEND_BUFFER_BYTES = 128 << 10


class PushConnection:
    """Connects to `address` on a background thread, and again after each disconnect. One thread may call its methods.

    `connection_count` counts the successful connections. While another account listens on `address`, `refusal` says
    so; `warn` gets each new one, on the background thread.
    """

    def __init__(self, address: str, allowed_accounts: Sequence[str], warn: MessageCallback | None) -> None:
        self.connection_count = 0
        self.refusal: str | None = None
        self._address, self._allowed_accounts, self._warn = address, allowed_accounts, warn
        self._socket: socket.socket | None = None
        self._unsent = b""
        self._is_closed = False
        self._state_change = threading.Condition()
        threading.Thread(target=self._maintain_connection, name="publisher", daemon=True).start()

    def wait_for_connection(self, timeout_s: float) -> bool:
        """Return whether there is a connection, after waiting up to `timeout_s` for one or for a `refusal`."""
        with self._state_change:
            self._state_change.wait_for(lambda: self._socket or self.refusal, timeout_s)
            return self._socket is not None

    def send_message(self, message: bytes, timeout_s: float) -> bool:
        """Return whether `message` was accepted. Only the rest of one partly written message is ever buffered."""
        if not (self._socket and self.flush(timeout_s)):
            return False
        self._unsent = encode_frame(message)
        return self.flush(0) or bool(self._unsent)

    def flush(self, timeout_s: float) -> bool:
        """Return whether all accepted messages are in the kernel's buffer, after waiting up to `timeout_s` for it."""
        try:
            while self._socket and self._unsent:
                try:
                    self._unsent = self._unsent[self._socket.send(self._unsent) :]
                except BlockingIOError:
                    if not (timeout_s and select.select([], [self._socket], [], timeout_s)[1]):
                        return False
        except OSError:
            self._disconnect()
            return False
        return True

    def close(self) -> None:
        """The kernel still delivers what `flush` has written."""
        self._is_closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        with self._state_change:
            if self._socket:
                self._socket.close()
            self._socket, self._unsent = None, b""
            self._state_change.notify_all()

    def _maintain_connection(self) -> None:
        while not self._is_closed:
            connection, refusal = None, None
            try:
                with suppress(OSError):
                    connection = self._connect()
            except OtherAccountError as error:
                refusal = f"no samples are sent to {self._address}, because {error}"
                if self._warn and refusal != self.refusal:
                    self._warn(refusal)
            with self._state_change:
                self.connection_count += connection is not None
                self._socket, self.refusal = connection, refusal
                self._state_change.notify_all()
                self._state_change.wait_for(lambda: self._is_closed or not self._socket)
                self._state_change.wait_for(lambda: self._is_closed, _RETRY_INTERVAL_S)
        self._disconnect()

    def _connect(self) -> socket.socket:
        with ExitStack() as stack:
            connection = stack.enter_context(
                socket.create_connection(split_address(self._address), _HANDSHAKE_TIMEOUT_S)
            )
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            # The peer has an owner only after it has accepted the connection, which its first byte proves.
            select.select([connection], [], [], _HANDSHAKE_TIMEOUT_S)
            verify_peer(connection, self._allowed_accounts)
            connection.sendall(encode_handshake(b"PUSH"))
            parser = FrameParser(b"PULL")
            while not parser.is_ready:
                if not (chunk := connection.recv(4096)):
                    raise ConnectionResetError
                list(parser.parse_messages(chunk))
            connection.setblocking(False)
            stack.pop_all()
            return connection
