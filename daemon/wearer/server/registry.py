"""Routes each message to its stream, enforces the limits on streams, and counts rejected messages."""

import time
from collections import Counter

from wearer.config.settings import Settings
from wearer.protocol.events import RejectedEvent
from wearer.protocol.status import ModelStatus
from wearer.protocol.wire import InvalidMessageError, Message, SampleMessage, StartMessage, parse_description
from wearer.server.dispatcher import EventDispatcher
from wearer.server.pairing import CAPTURE_SOURCES, TAP_SOURCE, TiltTrack
from wearer.server.storage_queue import StorageQueue
from wearer.server.stream import Stream, StreamServices
from wearer.storage.models import NamedModel

MAX_STREAMS = 64
SHORT_STREAMS_PER_S = 2.0
"""Opening and closing a recording waits for the disk, so a token bucket of `MAX_STREAMS` limits short streams."""
_SHORT_STREAM_SAMPLE_COUNT = 100
_REJECTION_LOG_INTERVAL_S = 5.0
_TICK_BUDGET_S = 0.02


class StreamRegistry:
    """Owns the open `streams`. `ready_streams` holds those whose buffer may contain a complete block."""

    def __init__(self, settings: Settings, storage: StorageQueue, dispatcher: EventDispatcher) -> None:
        self.streams: dict[str, Stream] = {}
        self.ready_streams: set[Stream] = set()
        self.rejection_counts: Counter[str] = Counter()
        self._is_paused = False
        self._settings = settings
        self._services = StreamServices(
            dispatcher, storage, settings.history, self.reject_message, self._collect_tap_tracks
        )
        self._dispatcher = dispatcher
        self._model: NamedModel | None = None
        self._stream_tokens = float(MAX_STREAMS)
        self._unlogged_causes: dict[str, str] = {}
        self._next_log_times_s: dict[str, float] = {}

    def handle_message(self, message: Message) -> None:
        stream = self.streams.get(message.stream_id)
        if isinstance(message, SampleMessage):
            if (stream := stream or self._open_stream(message)).add_sample(message):
                self.ready_streams.add(stream)
        elif isinstance(message, StartMessage):
            (stream or self._open_stream(message)).set_description(parse_description(message))
        elif stream:
            self._close_stream(stream, "finished", message.seq)

    def reject_message(self, error: InvalidMessageError, count: int = 1) -> None:
        self.rejection_counts[error.kind] += count
        self._unlogged_causes[error.kind] = str(error)
        self._log_rejections()

    def flush_ready_streams(self) -> None:
        while self.ready_streams:
            self.ready_streams.pop().flush_samples()

    def get_sleep_duration_s(self) -> float:
        """Return the time until any stream is expected to complete a block. It may be negative."""
        return min((stream.scheduler.wake_time_s for stream in self.streams.values()), default=0.0) - time.monotonic()

    def advance_time(self, elapsed_s: float) -> None:
        """Run the streams' timers, and close those that timed out for as long as `_TICK_BUDGET_S` allows."""
        self._stream_tokens = min(self._stream_tokens + elapsed_s * SHORT_STREAMS_PER_S, MAX_STREAMS)
        deadline_s = time.monotonic() + _TICK_BUDGET_S
        for stream in list(self.streams.values()):
            stream.advance_time(elapsed_s)
            if stream.statistics.silent_s >= self._settings.timeout_s and time.monotonic() < deadline_s:
                self._close_stream(stream, "timeout")
        self._log_rejections()

    def find_streams(self, stream_id: str | None) -> list[Stream]:
        """Return the stream `stream_id` if it is open, or all streams if `stream_id` is None."""
        return [stream for stream in self.streams.values() if stream_id in (None, stream.id)]

    def set_model(self, model: NamedModel | None) -> None:
        self._model = model
        for stream in self.streams.values():
            stream.set_model(model)

    def set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        for stream in self.streams.values():
            stream.set_paused(is_paused)

    def get_model_status(self) -> ModelStatus | None:
        if not self._model:
            return None
        metadata, names = self._model.metadata, [person.name for person in self._model.people]
        return ModelStatus(metadata.id, metadata.recipe, names, metadata.source_versions)

    def close(self) -> None:
        for stream in list(self.streams.values()):
            self._close_stream(stream, "daemon stopped")
        self._next_log_times_s.clear()
        self._log_rejections()

    def _log_rejections(self) -> None:
        """Dispatch at most one event for each kind in `_REJECTION_LOG_INTERVAL_S`, with its latest cause."""
        for kind in list(self._unlogged_causes):
            if time.monotonic() >= self._next_log_times_s.get(kind, 0.0):
                self._next_log_times_s[kind] = time.monotonic() + _REJECTION_LOG_INTERVAL_S
                cause, count = self._unlogged_causes.pop(kind), self.rejection_counts[kind]
                action = "refused a publisher" if kind == "other_account" else "dropped a message"
                message = f"{action}, because {cause} ({kind.replace('_', ' ')}: {count} so far)"
                self._dispatcher.dispatch_event(RejectedEvent(kind, count, message=message))

    def _collect_tap_tracks(self) -> list[TiltTrack]:
        return [stream.tap_track for stream in self._flush_sources(TAP_SOURCE)]

    def _flush_sources(self, *sources: str) -> list[Stream]:
        """Flush and return the live streams of `sources`."""
        streams = [stream for stream in self.streams.values() if stream.live_source in sources]
        for stream in streams:
            stream.flush_samples()
        return streams

    def _open_stream(self, message: Message) -> Stream:
        if len(self.streams) >= MAX_STREAMS:
            raise InvalidMessageError(f"{MAX_STREAMS} streams are open already", "too_many_streams")
        if self._stream_tokens < 1:
            raise InvalidMessageError("new streams are opening too quickly", "too_many_streams")
        description = parse_description(message)
        self._stream_tokens -= 1
        stream = Stream(message.stream_id, self._services)
        stream.set_paused(self._is_paused)
        stream.set_model(self._model)
        stream.set_description(description)
        return self.streams.setdefault(stream.id, stream)

    def _close_stream(self, stream: Stream, reason: str, end_seq: int | None = None) -> None:
        if stream.live_source == TAP_SOURCE:
            self._flush_sources(*CAPTURE_SOURCES)  # They can be compared with the tap only while it is open.
        del self.streams[stream.id]
        self._stream_tokens += stream.statistics.sample_count >= _SHORT_STREAM_SAMPLE_COUNT
        stream.close(reason, end_seq)
