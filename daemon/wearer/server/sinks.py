"""Connects the event sinks to the dispatcher. A sink that may block gets a thread and a bounded queue."""

import errno
from collections.abc import Callable
from functools import partial

from wearer.config.settings import Settings
from wearer.outputs.actions import ActionSink
from wearer.outputs.desktop import DesktopNotificationSink
from wearer.outputs.log import create_log_sink
from wearer.outputs.overlay import OverlaySink
from wearer.outputs.zeromq import ZeroMqSink
from wearer.protocol.events import Event, EventSink, WearerChangedEvent
from wearer.server.dispatcher import EventDispatcher
from wearer.server.sockets import Socket
from wearer.server.workers import CallbackQueue, Worker
from wearer.system import systemd
from wearer_models.core.errors import WearerError

MAX_QUEUED_LOG_EVENTS = 20_000
MAX_QUEUED_ACTIONS = 100
_STALL_TIMEOUT_S = 3.0
_MAX_KILLED_ACTIONS = 3
_CLOSED_OUTPUT_ERRORS = (errno.EPIPE, errno.EINVAL)
"""Windows reports a pipe without a reader as EINVAL."""


class QueuedSink:
    """Passes the events of `event_type` to `sink` on `worker`, and drops those beyond `max_event_count` pending ones.

    `report_error` gets the errors of `sink`, on the worker's thread. `report_drops` gets the number of events that were
    dropped, once the queue is half empty again.
    """

    def __init__(
        self,
        sink: EventSink,
        event_type: type[Event],
        worker: Worker,
        max_event_count: int,
        report_error: Callable[[Exception], None],
        report_drops: Callable[[int], None],
    ) -> None:
        self.worker = worker
        self.dropped_count = self._reported_count = 0
        self._sink, self._event_type, self._max_event_count = sink, event_type, max_event_count
        self._report_error, self._report_drops = report_error, report_drops

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, self._event_type):
            return
        if self.worker.pending_cost >= self._max_event_count:
            self.dropped_count += 1
            return
        self.worker.submit_job(partial(self._deliver_event, event))
        count = self.dropped_count - self._reported_count
        if count and self.worker.pending_cost <= self._max_event_count // 2:
            self._reported_count += count
            self._report_drops(count)

    def _deliver_event(self, event: Event) -> None:
        try:
            self._sink.handle_event(event)
        except (OSError, WearerError) as error:
            self._report_error(error)


class Sinks:
    """The sinks that `settings` enables. `is_output_closed` is true once the reader of standard output has exited."""

    def __init__(
        self,
        dispatcher: EventDispatcher,
        callbacks: CallbackQueue,
        event_socket: Socket,
        settings: Settings,
        json: bool,
    ) -> None:
        self.is_output_closed = False
        self._failed_write_count = 0
        is_journal, warn = systemd.is_stdout_journal(), dispatcher.post_warning
        self._log = QueuedSink(
            create_log_sink(json, is_journal),
            Event,
            Worker("log", callbacks),
            MAX_QUEUED_LOG_EVENTS,
            self._handle_log_error,
            lambda count: warn(f"{count} events are missing from this log, because its output was blocked"),
        )
        self._action_sink = ActionSink(settings.on_change, settings.on_change_timeout_s)
        self._actions = QueuedSink(
            self._action_sink,
            WearerChangedEvent,
            Worker("actions", callbacks),
            MAX_QUEUED_ACTIONS,
            lambda error: warn(str(error)),
            lambda count: warn(f"on_change was skipped for {count} changes, because {MAX_QUEUED_ACTIONS} were waiting"),
        )
        dispatcher.name_sinks.append(ZeroMqSink(event_socket))
        (dispatcher.id_sinks if is_journal and not settings.log_names else dispatcher.name_sinks).append(self._log)
        if settings.on_change:
            dispatcher.name_sinks.append(self._actions)
        if settings.overlay_address and settings.headset_notices:
            dispatcher.name_sinks.append(OverlaySink(settings.overlay_address))
        if settings.notices:
            dispatcher.id_sinks.append(DesktopNotificationSink())

    def get_dropped_counts(self) -> dict[str, int]:
        return {
            "log_events": self._log.dropped_count + self._failed_write_count,
            "actions": self._actions.dropped_count,
        }

    def finish_actions(self) -> None:
        """Wait for the queued actions, and kill those that take more than `_STALL_TIMEOUT_S`."""
        for _ in range(_MAX_KILLED_ACTIONS):
            if self._actions.worker.finish_jobs(_STALL_TIMEOUT_S):
                return
            self._action_sink.cancel()

    def finish_log(self) -> bool:
        """Wait for the queued log events, and return whether standard output is still writable."""
        return self._log.worker.finish_jobs(_STALL_TIMEOUT_S) and not self._failed_write_count

    def _handle_log_error(self, error: Exception) -> None:
        self._failed_write_count += 1
        self.is_output_closed |= isinstance(error, OSError) and error.errno in _CLOSED_OUTPUT_ERRORS
