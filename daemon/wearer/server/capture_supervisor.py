"""Runs `wearer capture` as a child process of the daemon, and restarts it when it exits."""

import os
import subprocess
import sys
import threading
import time

from wearer.common.home import Home
from wearer.common.progress import MessageCallback

_MIN_RESTART_DELAY_S = 1.0
_MAX_RESTART_DELAY_S = 60.0
"""The delay doubles up to this value, and is reset by a process that runs this long."""
_EXIT_TIMEOUT_S = 3.0


class CaptureSupervisor:
    """The child sends to `address`, and exits at the end of its standard input, so it never outlives the daemon.

    `report_message` gets each line of its output, on the supervisor's thread.
    """

    def __init__(self, home: Home, address: str, report_message: MessageCallback) -> None:
        self._command = [sys.executable, "-Pm", "wearer", "capture", "--supervised", "--to", address]
        self._environment = {**os.environ, "WEARER_HOME": str(home.root), "PYTHONIOENCODING": "utf-8"}
        self._environment.pop("NOTIFY_SOCKET", None)
        self._report_message = report_message
        self._process: subprocess.Popen[str] | None = None
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise_process, name="capture", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Ask the child to exit, and kill it after `_EXIT_TIMEOUT_S`."""
        self._is_stopping.set()
        if (process := self._process) and process.stdin:
            process.stdin.close()
        self._thread.join(_EXIT_TIMEOUT_S)
        if self._process:
            self._process.kill()

    def _supervise_process(self) -> None:
        delay_s = 0.0
        while not self._is_stopping.wait(delay_s):
            start_s = time.monotonic()
            try:
                outcome = f"exited with status {self._run_process()}"
            except OSError as error:
                outcome = f"could not be started: {error.strerror}"
            was_stable = time.monotonic() - start_s >= _MAX_RESTART_DELAY_S
            delay_s = min(max(0.0 if was_stable else 2 * delay_s, _MIN_RESTART_DELAY_S), _MAX_RESTART_DELAY_S)
            if not self._is_stopping.is_set():
                self._report_message(f"capture {outcome}, and restarts in {delay_s:g} s")

    def _run_process(self) -> int:
        with subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ) as self._process:
            for line in self._process.stdout or ():
                self._report_message(f"capture: {line.strip():.1000}")
        return self._process.returncode
