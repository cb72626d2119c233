"""One headset's stream inside the daemon."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from wearer.protocol import events
from wearer.protocol.status import StreamStatus
from wearer.protocol.wire import InvalidMessageError, SampleMessage, StreamDescription, assemble_samples
from wearer.server.buffering import FlushScheduler, SampleBuffer
from wearer.server.dispatcher import EventDispatcher
from wearer.server.pairing import CAPTURE_SOURCES, TAP_SOURCE, DuplicateFilter, TiltTrack
from wearer.server.recorder import Batch, BatchContext
from wearer.server.statistics import StreamStatistics
from wearer.server.storage_queue import StorageQueue
from wearer.server.timestamps import UNIT_SAMPLE_COUNT, TimestampValidator
from wearer.services.history_capture import StreamHistory
from wearer.services.identification import IdentificationSession
from wearer.services.tracking import WearerTracker
from wearer.sources.versions import check_source_version
from wearer.storage.models import NamedModel
from wearer_models.core.clock import StreamClock
from wearer_models.core.samples import Samples

_ENROLLMENT_LEASE_S = 30.0


@dataclass(frozen=True)
class StreamServices:
    """What all streams share. `reject_messages` takes an error and the number of messages that it applies to."""

    dispatcher: EventDispatcher
    storage: StorageQueue
    has_history: bool
    reject_messages: Callable[[InvalidMessageError, int], None]
    collect_tap_tracks: Callable[[], Iterable[TiltTrack]]


class Stream:
    """Buffers the samples of `stream_id`, and passes them in batches to identification and to storage."""

    def __init__(self, stream_id: str, services: StreamServices) -> None:
        self.id = stream_id
        self.statistics = StreamStatistics()
        self.scheduler = FlushScheduler()
        self.tap_track = TiltTrack()
        self._services, self._dispatcher, self._storage = services, services.dispatcher, services.storage
        self._buffer = SampleBuffer()
        self._arrival_clock, self._clock = StreamClock(), StreamClock()
        self._validator = TimestampValidator()
        self._duplicate_filter = DuplicateFilter()
        self._description = StreamDescription()
        self._is_paused = self._has_started = False
        self._first_batch_size: float = UNIT_SAMPLE_COUNT
        self._enrollment_id: str | None = None
        self._enrollment_deadline_s = 0.0
        self._model: NamedModel | None = None
        self._session: IdentificationSession | None = None
        self._tracker = WearerTracker(stream_id)
        self._history = StreamHistory(self._tracker)
        self._latest_events: dict[str, events.Event] = {}

    @property
    def is_listed(self) -> bool:
        """Whether the status includes the stream: it has usable samples, and is no duplicate of a tap's."""
        return self._has_started and not self._duplicate_filter.tap and not self._validator.unit_error

    @property
    def live_source(self) -> str | None:
        return None if self._description.replay_of else self._description.source

    def set_description(self, description: StreamDescription) -> None:
        previous = self._description
        if description == previous:
            return
        if self._has_started and description.app != previous.app:
            self.flush_samples()
        self._description, self._tracker.is_replay = description, not description.is_live
        if self.live_source in CAPTURE_SOURCES and not self._has_started:
            # The first batch waits for the buffer's age limit, so that a tap that starts at the same time is known.
            self._first_batch_size = math.inf
        if description._replace(app=previous.app) != previous:
            self._check_source_version()

    def set_model(self, model: NamedModel | None) -> None:
        """Restart identification if `model` is another model, because accumulated scores are specific to one."""
        if (model and model.model) is (self._model and self._model.model):
            return
        wearer_ids = {interval.person_id for interval in self._tracker.intervals[-1:]} - {None}
        if not model or not wearer_ids <= set(model.metadata.person_ids):
            self._end_wear()
        self._model, self._session, self._latest_events = model, None, {}
        self.scheduler.reset_schedule()
        self._check_source_version()

    def set_paused(self, is_paused: bool) -> None:
        """Stop or resume identification and recording. Buffered samples are processed under the previous state."""
        self._flush_all_samples()
        self._is_paused = is_paused
        if is_paused:
            self._suspend_processing()

    def set_enrollment(self, enrollment_id: str | None) -> None:
        """Tag recordings for `_ENROLLMENT_LEASE_S`, so that a killed `enroll` cannot override `record` indefinitely."""
        self._enrollment_id, self._enrollment_deadline_s = enrollment_id, time.monotonic() + _ENROLLMENT_LEASE_S

    def add_sample(self, message: SampleMessage) -> bool:
        """Buffer `message`, and return whether it may complete a block."""
        self.statistics.count_sample(message.seq, message.lost is True)
        if self._buffer.add_message(message):
            self.flush_samples()
        if message.time >= self.scheduler.next_block_time:
            return self.statistics.sample_count >= self._first_batch_size
        return message.marker is not None

    def advance_time(self, elapsed_s: float) -> None:
        if self._enrollment_deadline_s < time.monotonic():
            self._enrollment_id = None
        self.statistics.advance_time(elapsed_s)
        if self._buffer.advance_time(elapsed_s):
            self.flush_samples()

    def flush_samples(self) -> None:
        """Validate, identify and record the buffered samples."""
        if not (messages := self._buffer.take_messages()):
            return
        self._first_batch_size = 0
        samples, previous_time_s = assemble_samples(messages), self._arrival_clock.elapsed_s
        duration_s = float(self._arrival_clock.convert_timestamps(samples.time)[-1]) - previous_time_s
        next_block_time = math.inf
        try:
            self._validator.validate_batch(samples, duration_s)
        except InvalidMessageError as error:
            self._services.reject_messages(error, len(samples))
        else:
            if unique_samples := self._remove_duplicates(samples):
                self._process_samples(unique_samples)
                next_block_time = self._session.next_block_time if self._session else math.inf
            self.statistics.add_batch(duration_s, samples.values)
        self.scheduler.schedule_flush(next_block_time, messages[-1].time, self._arrival_clock.elapsed_s)

    def split_recording(self) -> None:
        """Close the open recording after the samples received so far."""
        self.flush_samples()
        self._close_recording()

    def close(self, reason: str, end_seq: int | None = None) -> None:
        """End the stream. `end_seq` is the `seq` of its `end` message, if one arrived."""
        self.statistics.count_gap(end_seq or 0)
        self._flush_all_samples()
        if self._session:
            self._dispatch_decisions(self._session.finish_stream())
        self._suspend_processing()
        is_unannounced_duplicate = self._duplicate_filter.tap and not self._has_started
        if (self.statistics.sample_count or end_seq is not None) and not is_unannounced_duplicate:
            counts = self.statistics.sample_count, self.statistics.dropped_count
            event = events.create_stream_end_event(self.id, *counts, reason)
            self._storage.call_when_stored(partial(self._dispatcher.dispatch_event, event))

    def get_status(self) -> StreamStatus:
        statistics, recording = self.statistics, self._storage.recorder.open_recordings.get(self.id)
        latest = [event.map_people(self._dispatcher.names_by_id) for event in self._latest_events.values()]
        rates_hz, frozen_groups = statistics.measure_groups()
        interval_start_s = self._tracker.interval_start_s
        return StreamStatus(
            stream_id=self.id,
            source=self._description.source,
            source_version=self._description.source_version,
            recording_id=recording.id if recording else None,
            app=recording.details.app if recording else None,
            duration_s=round(self._clock.elapsed_s, 3),
            silent_s=round(statistics.silent_s, 1),
            sample_count=statistics.sample_count,
            dropped_count=statistics.dropped_count,
            upstream_gap_count=statistics.upstream_gap_count,
            rates_hz=rates_hz,
            frozen_groups=frozen_groups,
            block=next((event for event in latest if isinstance(event, events.BlockEvent)), None),
            vote=next((event for event in latest if isinstance(event, events.VoteEvent)), None),
            interval_start_s=interval_start_s,
            interval_offset_s=max((interval_start_s or 0.0) - recording.start_s, 0.0) if recording else None,
        )

    def _flush_all_samples(self) -> None:
        """Also process the samples that wait for the comparison with a tap."""
        self.flush_samples()
        if samples := self._duplicate_filter.take_held_samples():
            self._process_samples(samples)

    def _remove_duplicates(self, samples: Samples) -> Samples | None:
        if self.live_source == TAP_SOURCE:
            self.tap_track.add_samples(samples)
        if self.live_source not in CAPTURE_SOURCES:
            return samples
        was_duplicate = bool(self._duplicate_filter.tap)
        unique_samples = self._duplicate_filter.filter_samples(samples, self._services.collect_tap_tracks())
        if self._duplicate_filter.tap and not was_duplicate:
            self._suspend_processing()
            self._dispatcher.dispatch_warning(f"{self.id} is not used while the ALVR tap sends the same headset")
        return unique_samples

    def _process_samples(self, samples: Samples) -> None:
        if not self._has_started:
            self._has_started, (source, version, *_) = True, self._description
            message = f"started, from {' '.join(filter(None, (source, version))) or 'an unnamed source'}"
            self._dispatcher.dispatch_event(events.StreamStartEvent(self.id, source, version, message=message))
            self._check_source_version()
        start_s = float(self._clock.convert_timestamps(samples.time)[0])
        if self._is_paused:
            return
        if self._model:
            self._session = self._session or IdentificationSession(self._model, self.id, start_s, self._tracker)
            self._dispatch_decisions(self._session.process_samples(samples))
        batch = Batch(self.id, self._description, self._enrollment_id, samples, start_s)
        self._storage.submit_batch(batch, partial(self._add_history_context, self._clock.elapsed_s))

    def _suspend_processing(self) -> None:
        """Withdraw the name, and close the recording. Later samples start again from no evidence."""
        self._end_wear()
        self._session, self._latest_events = None, {}
        self._close_recording()

    def _end_wear(self) -> None:
        self._dispatch_decisions(self._tracker.end_wear())

    def _close_recording(self) -> None:
        self._storage.close_recording(self.id, partial(self._update_history, force=True))

    def _add_history_context(self, end_s: float, context: BatchContext) -> None:
        if self._services.has_history and self._description.is_live:
            self._history.record_context(end_s, *context)
            self._update_history(force=False)

    def _update_history(self, force: bool) -> None:
        self._storage.submit_history(self._history.collect_update(force))

    def _dispatch_decisions(self, decision_events: list[events.Event]) -> None:
        for event in decision_events:
            self._latest_events[event.name] = self._dispatcher.dispatch_event(event)

    def _check_source_version(self) -> None:
        source, version, *_ = self._description
        is_identifying = self._has_started and not self._is_paused
        sources = self._model.metadata.source_versions if self._model and is_identifying else {}
        if source and (warning := check_source_version(source, version, sources)):
            trained, text = sources.get(source, []), f"{warning}; versions send different data, so enrol again"
            self._dispatcher.dispatch_event(
                events.VersionMismatchEvent(self.id, trained, source, version, message=text)
            )
