"""Delivers the daemon's events to its sinks."""

from collections.abc import Mapping
from functools import partial

from wearer.protocol.events import Event, EventSink, WarningEvent
from wearer.server.workers import CallbackQueue


class EventDispatcher:
    """Passes each event to `name_sinks` with people's names, and to `id_sinks` with their ids. No sink may block.

    The `dispatch_` methods belong to the event loop, and other threads use the `post_` methods.
    """

    def __init__(self, callbacks: CallbackQueue) -> None:
        self.name_sinks: list[EventSink] = []
        self.id_sinks: list[EventSink] = []
        self.names_by_id: Mapping[str, str] = {}
        self._callbacks = callbacks

    def dispatch_event(self, event: Event) -> Event:
        """Return `event` with its timestamp."""
        event = event.add_timestamp()
        named_event = event.map_people(self.names_by_id)
        for sink in self.name_sinks:
            sink.handle_event(named_event)
        for sink in self.id_sinks:
            sink.handle_event(event)
        return event

    def dispatch_warning(self, message: str) -> None:
        self.dispatch_event(WarningEvent(message=message))

    def post_event(self, event: Event) -> None:
        self._callbacks.post_callback(partial(self.dispatch_event, event))

    def post_warning(self, message: str) -> None:
        self.post_event(WarningEvent(message=message))
