"""Finds the account that owns the other end of a loopback TCP connection, so that samples stay with one account."""

import os
import socket
import struct
import sys
from collections.abc import Iterable
lazy import pwd

lazy import psutil

from wearer_models.core.errors import WearerError

# The layouts of `nlmsghdr` + `inet_diag_req_v2`, and of `nlmsghdr` + `inet_diag_msg`. See sock_diag(7).
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_DIAG_REQUEST = struct.Struct("=IHH8xBB2xi36s4xq")
_DIAG_SOCKET_ID = struct.Struct("!HH16s16s")
_DIAG_REPLY = struct.Struct("=4xH10xxB62xII")
_TCP_LISTEN = 10
_UNREADABLE_ACCOUNT = "another account"


class OtherAccountError(WearerError):
    """The peer belongs to an account that is not allowed."""


def verify_peer(connection: socket.socket, allowed_accounts: Iterable[str]) -> None:
    """Raise `OtherAccountError` unless the peer belongs to this process's account or to one of `allowed_accounts`.

    Raise `ConnectionError` if the peer has no owner, because it is closed or has not been accepted yet.
    """
    find_accounts = _query_kernel if sys.platform == "linux" else _query_processes
    own_account, peer_account = find_accounts(connection)
    if peer_account is None:
        raise ConnectionError("no process owns the other end of the connection")
    if peer_account != own_account and os.path.normcase(peer_account) not in map(os.path.normcase, allowed_accounts):
        raise OtherAccountError(f"its process belongs to {peer_account}, not to {own_account} or to allowed_accounts")


def _query_kernel(connection: socket.socket) -> tuple[str, str | None]:
    """Return this process's account and the peer's, from one lookup in Linux's socket table."""
    if sys.platform != "linux":
        raise NotImplementedError
    family, (peer_host, peer_port, *_), (host, port, *_) = (
        connection.family,
        connection.getpeername(),
        connection.getsockname(),
    )
    socket_id = _DIAG_SOCKET_ID.pack(peer_port, port, *(socket.inet_pton(family, text) for text in (peer_host, host)))
    header = _DIAG_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
            netlink.send(_DIAG_REQUEST.pack(*header, family, socket.IPPROTO_TCP, -1, socket_id, -1))
            message_type, state, uid, inode = _DIAG_REPLY.unpack_from(netlink.recv(4096))
    except OSError as error:
        raise OtherAccountError(f"its account cannot be read from the kernel: {error.strerror}") from None
    # A socket without an inode has no process, and reports uid 0. Without a match, the kernel may return a listener.
    has_owner = message_type == _SOCK_DIAG_BY_FAMILY and inode and state != _TCP_LISTEN
    return _get_account_name(os.geteuid()), _get_account_name(uid) if has_owner else None


def _get_account_name(uid: int) -> str:
    if sys.platform == "win32":
        raise NotImplementedError
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _query_processes(connection: socket.socket) -> tuple[str, str | None]:
    """Return this process's account and the peer's, from the table of connections and their processes."""
    own_account, addresses = psutil.Process().username(), (connection.getpeername()[:2], connection.getsockname()[:2])
    try:
        for entry in psutil.net_connections("tcp"):
            if entry.pid and (entry.laddr, entry.raddr) == addresses:
                return own_account, psutil.Process(entry.pid).username()
    except psutil.AccessDenied:
        return own_account, _UNREADABLE_ACCOUNT
    except psutil.NoSuchProcess:
        pass
    return own_account, None
