"""The dashboard's state: the daemon's latest status, plus the timelines and the last warning, derived from events."""

from collections import defaultdict, deque

from wearer.dashboard.feed import Update
from wearer.protocol.events import BlockEvent, ModelEvent, Notice, RecordingResumedEvent, VoteEvent
from wearer.protocol.status import DaemonStatus, ModelStatus, StreamStatus

TIMELINE_LENGTH = 400
MAX_NAME_KEYS = 9

type Timeline = deque[tuple[BlockEvent, VoteEvent]]


class DashboardState:
    def __init__(self) -> None:
        self.status: DaemonStatus | None = None
        self.error = "connecting to the daemon"
        self.warning = ""
        self.message = ""
        """The progress or the result of a correction."""
        self._selected_id: str | None = None
        self.timelines: defaultdict[str, Timeline] = defaultdict(lambda: deque(maxlen=TIMELINE_LENGTH))
        self._pending_block: BlockEvent | None = None

    @property
    def model(self) -> ModelStatus | None:
        return self.status.model if self.status else None

    @property
    def streams(self) -> list[StreamStatus]:
        return self.status.streams if self.status else []

    @property
    def people(self) -> list[str]:
        return self.model.people if self.model else []

    @property
    def selected_stream(self) -> StreamStatus | None:
        """The stream to which corrections apply."""
        return self.find_stream(self._selected_id) or next(iter(self.streams), None)

    @property
    def layout_key(self) -> object:
        """A value that changes whenever the height of a view may change."""
        reasons = [stream.vote and stream.vote.reason for stream in self.streams]
        return reasons, self.error, self.message, self.warning, self.status and self.status.recording_problem

    def find_stream(self, stream_id: str | None) -> StreamStatus | None:
        return next((stream for stream in self.streams if stream.stream_id == stream_id), None)

    def select_next_stream(self) -> None:
        if stream := self.selected_stream:
            self._selected_id = self.streams[(self.streams.index(stream) + 1) % len(self.streams)].stream_id

    def apply_update(self, update: Update) -> bool:
        """Apply `update`, and return whether the state may have changed."""
        if update == Update([], self.status, self.error):
            return False
        previous_model, self.status, self.error = self.model, update.status, update.error
        if self.model != previous_model or not self.status:
            self.warning = ""
        for event in update.events:
            if isinstance(event, BlockEvent):
                self._pending_block = event
            elif isinstance(event, VoteEvent) and self._pending_block:
                # Events of the previous model may arrive after the status that reports its successor.
                if {self._pending_block.guess, event.user} <= {None, *self.people}:
                    self.timelines[event.stream_id].append((self._pending_block, event))
                self._pending_block = None
            elif isinstance(event, ModelEvent | RecordingResumedEvent):
                self.warning = ""
            elif isinstance(event, Notice) and event.is_warning:
                self.warning = event.message
        # A previous model's timeline may contain the name of a person who has been forgotten.
        is_same_model = previous_model in (None, self.model)
        active_ids = {stream.stream_id for stream in self.streams if is_same_model and stream.vote}
        for stream_id in self.timelines.keys() - active_ids:
            del self.timelines[stream_id]
        return True
