"""Reads the pause flag, and keeps `daemon.json` in the home."""

from typing import NamedTuple

import msgspec

from wearer.common.home import Home, HomeMovedError
from wearer.common.progress import MessageCallback
from wearer.protocol.status import ConnectionInfo
from wearer_models.core.errors import WearerError


class HomeState(NamedTuple):
    """`problem` is the cause if the daemon is paused because it cannot read the pause flag."""

    is_paused: bool = False
    problem: str | None = None


class HomeMonitor:
    def __init__(self, home: Home, info: ConnectionInfo, warn: MessageCallback) -> None:
        self._home, self._info, self._warn = home, info, warn
        self._has_write_error = False

    def poll_home(self) -> HomeState:
        """Write `daemon.json` if it is missing, and return the state. This blocks on the disk."""
        try:
            is_paused = self._home.is_paused()
            self._home.verify_identity()
        except (HomeMovedError, OSError) as error:
            return HomeState(True, f"{error}; restart the daemon")
        if not self._home.connection_info.exists():
            self._write_connection_info()
        return HomeState(is_paused)

    def _write_connection_info(self) -> None:
        try:
            with self._home.write_file(self._home.connection_info) as file:
                file.write(msgspec.json.encode(self._info))
            self._has_write_error = False
        except (OSError, WearerError) as error:
            if not self._has_write_error:
                self._warn(f"commands cannot reach this daemon for now: {error}")
            self._has_write_error = True
