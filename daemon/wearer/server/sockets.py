"""The daemon's event and command sockets. They belong to its event loop, and are bound to loopback."""

import os
from collections.abc import Callable
from functools import partial

import msgspec
import zmq
from zmq.utils import z85

from wearer.protocol.status import Command, ConnectionInfo, DaemonStatus

type Socket = zmq.Socket[bytes]
type Context = zmq.Context[Socket]
type ReplySender = Callable[[DaemonStatus], None]


class ControlSockets:
    """They accept only the CURVE key that is generated here."""

    def __init__(self, context: Context) -> None:
        self._public_key, self._secret_key = zmq.curve_keypair()
        self._zap_socket = context.socket(zmq.REP)
        self._zap_socket.bind("inproc://zeromq.zap.01")
        self.event_socket = self._bind_curve_socket(context, zmq.PUB)
        self._command_socket = self._bind_curve_socket(context, zmq.ROUTER)
        self.request_sockets = (self._zap_socket, self._command_socket)

    def _bind_curve_socket(self, context: Context, socket_type: int) -> Socket:
        socket = context.socket(socket_type)
        socket.curve_secretkey, socket.curve_publickey, socket.curve_server = self._secret_key, self._public_key, True
        socket.zap_domain = b"wearer"
        socket.maxmsgsize = 8192
        socket.bind("tcp://127.0.0.1:*")
        return socket

    def get_connection_info(self, listen: str) -> ConnectionInfo:
        """`listen` is the address of the sample socket."""
        events, commands = (s.getsockopt_string(zmq.LAST_ENDPOINT) for s in (self.event_socket, self._command_socket))
        public_key, secret_key = self._public_key.decode(), self._secret_key.decode()
        return ConnectionInfo(os.getpid(), listen, events, commands, public_key, secret_key)

    def serve_request(self, socket: Socket, execute_command: Callable[[Command, ReplySender], None]) -> None:
        """Handle the authentication request or command that is readable on `socket`, one of `request_sockets`.

        `execute_command` may send its reply later.
        """
        frames = socket.recv_multipart()
        if socket is self._zap_socket:
            is_authorized = frames[5:] == [b"CURVE", z85.decode(self._public_key)]
            socket.send_multipart([*frames[:2], b"200" if is_authorized else b"400", b"", b"", b""])
            return
        send_reply = partial(self._send_reply, frames[:-1])
        try:
            command = msgspec.msgpack.decode(frames[-1], type=Command)
        except (ValueError, RecursionError) as error:
            send_reply({"error": f"the command is malformed: {error}"})
        else:
            execute_command(command, send_reply)

    def _send_reply(self, envelope: list[bytes], reply: object) -> None:
        self._command_socket.send_multipart([*envelope, msgspec.msgpack.encode(reply)])
