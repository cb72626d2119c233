"""Runs `maintenance_worker` as a child process, one at a time."""

import json
import subprocess
import sys
import time

from wearer.common.home import Home
from wearer.protocol.events import parse_event
from wearer.server.dispatcher import EventDispatcher
from wearer.server.workers import Worker
from wearer_models.core.errors import WearerError

EXPIRY_INTERVAL_S = 3600.0
_MIN_INTERVAL_S = 2.0


class MaintenanceRunner:
    """Runs the process from `worker` on request, and also every `EXPIRY_INTERVAL_S` if `max_age_days` is not 0."""

    def __init__(self, home: Home, max_age_days: float, worker: Worker, dispatcher: EventDispatcher) -> None:
        self._command = [sys.executable, "-Pm", "wearer.server.maintenance_worker", str(home.root), str(max_age_days)]
        self._home, self._worker, self._dispatcher = home, worker, dispatcher
        self._process: subprocess.Popen[str] | None = None
        self._last_start_s = -_MIN_INTERVAL_S
        self._is_requested = self._is_periodic = bool(max_age_days)

    def request_run(self) -> None:
        """Any thread may call this."""
        self._is_requested = True

    def start_due_run(self) -> None:
        interval_s = _MIN_INTERVAL_S if self._is_requested else EXPIRY_INTERVAL_S
        is_due = (self._is_requested or self._is_periodic) and time.monotonic() >= self._last_start_s + interval_s
        if is_due and not self._worker.pending_cost:
            self._start_run()

    def close(self, timeout_s: float) -> None:
        """Finish the pending work, or kill the process after `timeout_s`. A journal that is left remains readable."""
        deadline_s = time.monotonic() + timeout_s
        if self._worker.finish_jobs(timeout_s) and self._is_requested:
            self._start_run()
            self._worker.finish_jobs(deadline_s - time.monotonic())
        if self._process:
            self._process.kill()
            self._process.wait()

    def _start_run(self) -> None:
        self._is_requested, self._last_start_s = False, time.monotonic()
        self._worker.submit_job(self._run_process)

    def _run_process(self) -> None:
        try:
            self._home.verify_identity()
            self._process = process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except (OSError, WearerError) as error:
            self._dispatcher.post_warning(f"journals are not being compacted into tables: {error}")
            return
        stdout, stderr = process.communicate()
        for line in stdout.splitlines():
            self._dispatcher.post_event(parse_event(json.loads(line)))
        if process.returncode > 0:
            self._dispatcher.post_warning(f"archive maintenance failed: {''.join(stderr.splitlines()[-1:])}")
