"""The event loop's access to the archive: a bounded queue of jobs for the thread that owns the `Recorder`."""

from collections.abc import Callable
from functools import partial

from wearer.server.dispatcher import EventDispatcher
from wearer.server.recorder import Batch, BatchContext, Recorder
from wearer.server.workers import Worker
from wearer.services.history_capture import HistoryUpdate

MAX_QUEUED_SAMPLES = 50_000
"""About 100 MB, or three minutes of one headset at 270 Hz."""
_THROTTLE_SAMPLE_COUNT = 8192


class StorageQueue:
    """Each method returns at once. The jobs run in order, and their callbacks on the event loop."""

    def __init__(self, recorder: Recorder, worker: Worker, dispatcher: EventDispatcher) -> None:
        self.recorder, self.worker = recorder, worker
        self.dropped_sample_count = 0
        self._dispatcher = dispatcher
        self._is_dropping = False

    @property
    def is_congested(self) -> bool:
        return self.worker.pending_cost > _THROTTLE_SAMPLE_COUNT

    def submit_batch(self, batch: Batch, on_done: Callable[[BatchContext], None]) -> None:
        """Queue `batch`, or count it as dropped if the queue is full."""
        if self.worker.pending_cost < MAX_QUEUED_SAMPLES:
            self._is_dropping &= self.is_congested
            self.worker.submit_job(partial(self.recorder.write_batch, batch), on_done, len(batch.samples))
            return
        self.dropped_sample_count += len(batch.samples)
        if not self._is_dropping:
            self._is_dropping = True
            self._dispatcher.dispatch_warning("samples are not archived until the disk or the catalogue responds again")

    def submit_history(self, update: HistoryUpdate | None) -> None:
        if update:
            self.worker.submit_job(partial(self.recorder.write_history, update))

    def close_recording(self, stream_id: str, on_done: Callable[[], None]) -> None:
        self.worker.submit_job(partial(self.recorder.close_recording, stream_id), lambda _: on_done())

    def call_when_stored(self, callback: Callable[[], object]) -> None:
        """Call `callback` after the queued jobs, and after the jobs that their callbacks queue."""
        self.worker.submit_job(tuple, lambda _: self.worker.submit_job(tuple, lambda _: callback()))
