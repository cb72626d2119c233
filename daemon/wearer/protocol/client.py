"""The client of a home's daemon. It authenticates with the key in `daemon.json`, which only the owner can read."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import msgspec
import zmq
from msgspec import UNSET, UnsetType

from wearer.common.home import Home
from wearer.common.locks import is_daemon_running
from wearer.protocol.events import Event, EventDict, parse_event
from wearer.protocol.status import Command, CommandName, ConnectionInfo, DaemonStatus
from wearer_models.core.errors import WearerError

_POLL_INTERVAL_MS = 250


class NoDaemonError(WearerError):
    def __init__(self, home: Home) -> None:
        super().__init__(f"no daemon is running on {home.root}; start one with `wearer run`")


def read_connection_info(home: Home) -> ConnectionInfo | None:
    """Return the connection info of the daemon of `home`, or None if none is running."""
    # The lock is tested first, because a killed daemon leaves its file behind until the next one has the lock.
    with suppress(FileNotFoundError, ValueError):
        if is_daemon_running(home):
            return msgspec.json.decode(home.connection_info.read_bytes(), type=ConnectionInfo)
    return None


def _connect_socket(info: ConnectionInfo, socket_type: int, address: str) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(socket_type)
    socket.linger = 0
    socket.curve_serverkey = socket.curve_publickey = info.public_key.encode()
    socket.curve_secretkey = info.secret_key.encode()
    socket.connect(address)
    return socket


def send_command(
    home: Home,
    command: CommandName,
    *,
    stream_id: str | None = None,
    enrollment_id: str | UnsetType | None = UNSET,
    timeout_s: float = 15.0,
) -> DaemonStatus:
    """Send a `Command`, and return the daemon's status after it. Raise `NoDaemonError` if no daemon is running."""
    if not (info := read_connection_info(home)):
        raise NoDaemonError(home)
    deadline_s = time.monotonic() + timeout_s
    with _connect_socket(info, zmq.REQ, info.commands) as socket:
        socket.send(msgspec.msgpack.encode(Command(command, stream_id, enrollment_id)))
        while not socket.poll(_POLL_INTERVAL_MS):
            if read_connection_info(home) != info:
                raise NoDaemonError(home)
            if time.monotonic() > deadline_s:
                raise WearerError(f"the daemon (process {info.pid}) does not answer within {timeout_s:g} s; restart it")
        reply = msgspec.msgpack.decode(socket.recv())
    if "error" in reply:
        raise WearerError(reply["error"])
    return msgspec.convert(reply, DaemonStatus)


def get_status(home: Home, timeout_s: float = 15.0) -> DaemonStatus:
    return send_command(home, "status", timeout_s=timeout_s)


def refresh_daemon(home: Home) -> bool:
    """Send `refresh`, and return whether a daemon is running."""
    with suppress(NoDaemonError):
        send_command(home, "refresh")
        return True
    return False


class Subscription:
    """Receives the daemon's events from now on. It waits for a daemon, and reconnects after a restart.

    Iteration and `next` give the documented dicts. `receive_event` returns typed events.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._info: ConnectionInfo | None = None
        self._socket: zmq.Socket[bytes] | None = None
        self._update_connection()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[EventDict]:
        while True:
            if event := self.next(1.0):
                yield event

    def next(self, timeout_s: float) -> EventDict | None:
        """Return the next event as a dict, or None after `timeout_s`."""
        return event.to_dict() if (event := self.receive_event(timeout_s)) else None

    def receive_event(self, timeout_s: float) -> Event | None:
        """Return the next event, or None after `timeout_s`."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            wait_ms = min(max(deadline_s - time.monotonic(), 0) * 1000, _POLL_INTERVAL_MS)
            if self._socket is None:
                time.sleep(wait_ms / 1000)
            elif self._socket.poll(int(wait_ms)):
                return parse_event(msgspec.msgpack.decode(self._socket.recv_multipart()[1]))
            self._update_connection()
            if time.monotonic() >= deadline_s:
                return None

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._info = self._socket = None

    def _update_connection(self) -> None:
        if (info := read_connection_info(self._home)) != self._info:
            self.close()
            if info:
                self._info, self._socket = info, _connect_socket(info, zmq.SUB, info.events)
                self._socket.subscribe(b"")
                # The subscription is sent with the handshake, which is complete after the round trip of a command.
                with suppress(WearerError):
                    get_status(self._home, timeout_s=2.0)
