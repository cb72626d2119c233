"""The threads that do the daemon's blocking work, and the queue through which they reach its event loop."""

import queue
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn


class CallbackQueue:
    """Runs callbacks from any thread on the event loop, in order. `socket` is readable while one is pending."""

    def __init__(self) -> None:
        self.socket, self._sender = socket.socketpair()
        self.socket.setblocking(False)
        self._sender.setblocking(False)
        self._callbacks: deque[Callable[[], object]] = deque()

    def post_callback(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        with suppress(BlockingIOError):
            self._sender.send(b"\0")

    def run_callbacks(self) -> bool:
        """Return whether any callback was pending."""
        with suppress(BlockingIOError):
            self.socket.recv(4096)
        has_callbacks = bool(self._callbacks)
        while self._callbacks:
            self._callbacks.popleft()()
        return has_callbacks


class Worker:
    """Runs jobs in order on one thread. Only the event loop may call its methods.

    Each job has a cost, in any unit, so that the caller can bound `pending_cost`. An exception in a job is raised again
    on the event loop.
    """

    def __init__(self, name: str, callbacks: CallbackQueue) -> None:
        self._callbacks = callbacks
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Callable[[Any], object] | None, int]]
        self._jobs = queue.SimpleQueue()
        self._submitted_cost = self._completed_cost = 0
        self._progress = threading.Condition()
        threading.Thread(target=self._run_jobs, name=name, daemon=True).start()

    @property
    def pending_cost(self) -> int:
        return self._submitted_cost - self._completed_cost

    def submit_job[T](self, job: Callable[[], T], on_done: Callable[[T], object] | None = None, cost: int = 1) -> None:
        """Queue `job`. `on_done` gets its result on the event loop."""
        self._submitted_cost += cost
        self._jobs.put((job, on_done, cost))

    def finish_jobs(self, stall_timeout_s: float) -> bool:
        """Wait for all jobs and run their callbacks. Return false if one job takes more than `stall_timeout_s`."""
        while True:
            with self._progress:
                while self.pending_cost:
                    if not self._progress.wait(stall_timeout_s):
                        return False
            if not self._callbacks.run_callbacks():
                return True

    def _run_jobs(self) -> None:
        while True:
            self._run_job(*self._jobs.get())

    def _run_job[T](self, job: Callable[[], T], on_done: Callable[[T], object] | None, cost: int) -> None:
        try:
            result = job()
            if on_done:
                self._callbacks.post_callback(partial(on_done, result))
        except Exception as error:
            self._callbacks.post_callback(partial(_raise_error, error))
        with self._progress:
            self._completed_cost += cost
            self._progress.notify_all()


def _raise_error(error: Exception) -> NoReturn:
    raise error
