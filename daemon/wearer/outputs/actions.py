"""The event sink that runs the `on_change` program."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress

import psutil

from wearer.protocol.events import Event, WearerChangedEvent
from wearer_models.core.errors import WearerError

_SERVICE_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM")


class ActionSink:
    """Runs `command` for each live `WearerChangedEvent`. `handle_event` blocks, and raises `WearerError` on failure.

    A process that exceeds `timeout_s` is killed with its descendants. The program's output is discarded, because it
    may contain names, which systemd's journal must not receive.
    """

    def __init__(self, command: Sequence[str], timeout_s: float) -> None:
        self._command = [os.path.expanduser(argument) for argument in command]  # noqa: PTH111 (Path normalizes)
        self._timeout_s = timeout_s
        self._process: subprocess.Popen[bytes] | None = None

    def handle_event(self, event: Event) -> None:
        if isinstance(event, WearerChangedEvent) and not event.is_replay and (failure := self._run_program(event)):
            raise WearerError(f"on_change: {self._command[0]} {failure}")

    def cancel(self) -> None:
        """Kill the running program and its descendants. Any thread may call this."""
        if (process := self._process) and process.poll() is None:
            descendants = []
            with suppress(psutil.Error):
                descendants = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            for descendant in descendants:
                with suppress(psutil.Error):
                    descendant.kill()
            process.wait()

    def _run_program(self, event: WearerChangedEvent) -> str | None:
        """Return a description of the failure, or None."""
        environment = {name: value for name, value in os.environ.items() if name not in _SERVICE_VARIABLES} | {
            "WEARER_USER": event.user or "",
            "WEARER_PREVIOUS_USER": event.previous_user or "",
            "WEARER_STREAM": event.stream_id,
        }
        try:
            self._process = subprocess.Popen(
                self._command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            status = self._process.wait(self._timeout_s)
        except subprocess.TimeoutExpired:
            self.cancel()
            return f"was killed after on_change_timeout_s = {self._timeout_s:g}"
        except (OSError, ValueError) as error:
            return f"could not be started: {error.strerror if isinstance(error, OSError) else error}"
        return f"exited with status {status}" if status else None
