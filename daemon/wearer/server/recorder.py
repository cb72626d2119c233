"""Archives live streams and their history. Storage errors never propagate: they are reported as events, and retried."""

import copy
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from wearer.common.home import Home
from wearer.common.text import format_size
from wearer.config.settings import Settings
from wearer.formats.journal import JournalWriter
from wearer.formats.records import Recording, RecordingDetails, generate_id, get_timestamp
from wearer.protocol import events
from wearer.protocol.wire import StreamDescription
from wearer.server.app_monitor import AppMonitor
from wearer.server.dispatcher import EventDispatcher
from wearer.services.history_capture import HistoryUpdate, store_update
from wearer.storage.archive import Archive
from wearer.storage.capacity import SizeLimit, get_recording_disk_space
from wearer.storage.maintenance import close_abandoned_journals, close_journal
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples

MAX_RECORDING_SAMPLES = 1 << 20
"""About an hour at 270 Hz. A longer stream continues in a new recording, which limits a journal to 2 GB."""
RETRY_INTERVAL_S = 2.0
_STORAGE_ERRORS = (OSError, sqlite3.Error, WearerError)


class Batch(NamedTuple):
    """Consecutive samples of a stream. `start_s` is the stream time of the first."""

    stream_id: str
    description: StreamDescription
    enrollment_id: str | None
    samples: Samples
    start_s: float


class BatchContext(NamedTuple):
    """The application of a batch, and the recording that contains it with the stream time of its first sample."""

    app: str | None = None
    recording_id: str | None = None
    recording_start_s: float | None = None


@dataclass
class OpenRecording:
    id: str
    details: RecordingDetails
    enrollment_id: str | None
    start_s: float
    journal: JournalWriter


class Recorder:
    """Writes one journal for each stream. Its methods block, and belong to the storage thread.

    Any thread may read the public attributes. `problem` is the cause while all recording is stopped.
    `request_compaction` is called when a closed journal exists.
    """

    def __init__(
        self, home: Home, settings: Settings, dispatcher: EventDispatcher, request_compaction: Callable[[], None]
    ) -> None:
        self.open_recordings: dict[str, OpenRecording] = {}
        self.unclosed_ids: list[str] = []
        self.problem: str | None = None
        self.is_archive_full = False
        self._home, self._settings, self._dispatcher = home, settings, dispatcher
        self._request_compaction = request_compaction
        self._app_monitor = AppMonitor()
        self._size_limit = SizeLimit(home, settings.max_archive_gb)
        self._retry_time_s = 0.0
        self._has_history_error = False
        self._is_stored_replay = lru_cache(256)(self._has_recording)

    def recover_recordings(self) -> None:
        """Close the recordings that a killed daemon left open."""
        with self._handle_storage_errors(), self._open_archive() as archive:
            for recording in close_abandoned_journals(archive):
                message = f"recovered the recording {recording.id}, with {recording.samples} samples"
                self._dispatcher.post_event(events.RecoveredEvent(recording.id, recording.samples, message=message))
            if archive.list_recordings(form="journal", measure_journals=False):
                self._request_compaction()

    def write_batch(self, batch: Batch) -> BatchContext:
        """Append `batch` to its stream's recording, if it is to be archived."""
        app = batch.description.app or self._app_monitor.get_app()
        if not self.problem or time.monotonic() >= self._retry_time_s:
            with self._handle_storage_errors():
                self._home.verify_identity()
                if batch.enrollment_id or self._accepts_unlabeled_batch(batch):
                    self._append_batch(batch, app)
                else:
                    self.close_recording(batch.stream_id)
        recording = self.open_recordings.get(batch.stream_id)
        return BatchContext(app, recording.id, recording.start_s) if recording else BatchContext(app)

    def write_history(self, update: HistoryUpdate) -> None:
        try:
            store_update(self._home, update)
            self._has_history_error = False
        except _STORAGE_ERRORS as error:
            if not self._has_history_error:
                self._dispatcher.post_warning(f"the history is not being stored: {error}")
            self._has_history_error = True

    def close_recording(self, stream_id: str) -> None:
        """Close the open recording of `stream_id`, if any. The stream's next samples start a new one."""
        if recording := self.open_recordings.pop(stream_id, None):
            self.unclosed_ids.append(recording.id)
            with self._handle_storage_errors():
                recording.journal.close()
                self._close_journals()
            if count := recording.journal.sample_count:
                text = f"saved {count} samples as the recording {recording.id}"
                self._dispatcher.post_event(events.RecordingEndEvent(stream_id, recording.id, count, message=text))

    def retry_closing(self) -> None:
        """Close the catalogue rows in `unclosed_ids`, which an error left open."""
        with self._handle_storage_errors():
            self._close_journals()

    def _has_recording(self, _stream_id: str, recording_id: str) -> bool:
        """The result is cached for each stream, so that a recording that is deleted during its replay stays deleted."""
        with self._open_archive() as archive:
            return bool(archive.list_recordings(recording_id=recording_id, measure_journals=False))

    def _accepts_unlabeled_batch(self, batch: Batch) -> bool:
        replay_of = batch.description.replay_of
        if not self._settings.record or (replay_of and self._is_stored_replay(batch.stream_id, replay_of)):
            return False
        if bool(cause := self._size_limit.find_problem()) != self.is_archive_full:
            self.is_archive_full = bool(cause)
            if cause:
                message = f"unlabelled play is no longer archived: {cause}. Identification and `enroll` continue"
                self._dispatcher.post_event(events.RecordingStoppedEvent(cause, message=message))
            else:
                self._dispatcher.post_event(events.RecordingResumedEvent(message="recording has resumed"))
        return not cause

    def _append_batch(self, batch: Batch, app: str | None) -> None:
        """A change of `app` or of the enrollment starts a new recording."""
        space = get_recording_disk_space(self._home, self._settings.min_free_mb)
        if space.free_bytes < space.reserved_bytes:
            raise WearerError(
                f"only {format_size(space.free_bytes)} is free, and {format_size(space.reserved_bytes)} is reserved; "
                "free disk space, or lower min_free_mb in settings.toml"
            )
        stream_id, description = batch.stream_id, batch.description
        details = RecordingDetails(app, source=description.source, source_version=description.source_version)
        if (recording := self.open_recordings.get(stream_id)) and (
            (recording.details.app, recording.enrollment_id) != (app, batch.enrollment_id)
            or recording.journal.sample_count >= MAX_RECORDING_SAMPLES
        ):
            self.close_recording(stream_id)
        recording = self.open_recordings.get(stream_id) or self._open_recording(batch, details)
        recording.journal.append_samples(batch.samples)
        if recording.details != details:
            recording.details = details
            with self._open_archive() as archive, archive.begin_transaction() as transaction:
                for row in archive.list_recordings(recording_id=recording.id, measure_journals=False):
                    transaction.save_recording(copy.replace(row, details=details))
        if self.problem:
            self.problem = None
            self._dispatcher.post_event(events.RecordingResumedEvent(message="recording has resumed"))
        if recording.journal.sample_count == len(batch.samples):
            text = f"recording{f' in {app}' if app else ''} as {recording.id}; `wearer pause` stops it"
            self._dispatcher.post_event(events.RecordingStartEvent(stream_id, recording.id, app, message=text))

    def _open_recording(self, batch: Batch, details: RecordingDetails) -> OpenRecording:
        row = Recording(generate_id(), get_timestamp(), "open", details, enrolment=batch.enrollment_id)
        # The row is committed first, so that the catalogue lists every file that contains samples.
        self.unclosed_ids.append(row.id)
        with self._open_archive() as archive, archive.begin_transaction() as transaction:
            transaction.save_recording(row)
        self._home.create_directory(self._home.recordings)
        journal = JournalWriter(self._home.get_journal_path(row.id))
        self.unclosed_ids.remove(row.id)
        recording = OpenRecording(row.id, details, batch.enrollment_id, batch.start_s, journal)
        return self.open_recordings.setdefault(batch.stream_id, recording)

    def _close_journals(self) -> None:
        with self._open_archive() as archive:
            while self.unclosed_ids:
                close_journal(archive, self.unclosed_ids[-1])
                self.unclosed_ids.pop()
                self._request_compaction()

    def _open_archive(self) -> Archive:
        """Open a new connection, because another process may have rebuilt the catalogue."""
        return Archive(self._home, self._dispatcher.post_warning)

    @contextmanager
    def _handle_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except _STORAGE_ERRORS as error:
            self._retry_time_s = time.monotonic() + RETRY_INTERVAL_S
            if not self.problem:
                self.problem = str(getattr(error, "strerror", None) or error)
                message = f"recording has stopped: {self.problem}. Identification continues, and recording will resume"
                self._dispatcher.post_event(events.RecordingStoppedEvent(self.problem, message=message))
            for stream_id in list(self.open_recordings):
                self.close_recording(stream_id)
