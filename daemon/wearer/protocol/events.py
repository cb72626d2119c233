"""The events of the daemon and of offline identification. `docs/daemon.md` specifies their keys.

Events are created with person ids. `Event.map_people` replaces the ids with names for users and other programs.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, Protocol, Self

import msgspec
from msgspec.structs import replace

from wearer_models.core.decision import AbstentionReason, Decision

type EventDict = dict[str, Any]

LEADER_COUNT = 3
PUBLIC_KEYS = {
    "stream_id": "stream",
    "recording_id": "recording",
    "model_id": "model",
    "time_s": "t",
    "sample_count": "samples",
    "dropped_count": "dropped",
    "person_count": "people",
    "is_replay": "replay",
}
"""The serialized key of each attribute that has another name. All other attribute names are public keys."""


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="event", rename=PUBLIC_KEYS):
    """The base class of all events. `time` is the wall-clock time, which the daemon adds to each of its events."""

    is_warning: ClassVar[bool] = False
    time: str | msgspec.UnsetType = msgspec.UNSET

    @property
    def name(self) -> str:
        """The value of the `event` key."""
        return str(self.__struct_config__.tag)

    def map_people(self, names_by_id: Mapping[str, str]) -> Self:
        """Return this event with each person id replaced by its value in `names_by_id`."""
        return self

    def add_timestamp(self) -> Self:
        """Return this event with the current time, in ISO 8601 and UTC."""
        return replace(self, time=datetime.now(UTC).isoformat(timespec="milliseconds"))

    def to_dict(self) -> EventDict:
        return dict(msgspec.to_builtins(self))


class EventSink(Protocol):
    """A destination of events."""

    def handle_event(self, event: Event) -> None:
        """Process `event`. The daemon calls this from its event loop."""


class BlockEvent(Event, tag="block", frozen=True):
    """The best match of the single block that ends `time_s` seconds into the stream."""

    stream_id: str
    time_s: float
    guess: str | None
    groups: list[str]
    group_guesses: dict[str, str]

    def map_people(self, names_by_id: Mapping[str, str]) -> Self:
        group_guesses = {group: names_by_id[person_id] for group, person_id in self.group_guesses.items()}
        return replace(self, guess=self.guess and names_by_id[self.guess], group_guesses=group_guesses)


class VoteEvent(Event, tag="vote", frozen=True):
    """The decision over all blocks up to `time_s`. `reason` is a key of `REMEDIES` while the model abstains."""

    stream_id: str
    time_s: float
    best: str | None
    user: str | None
    confidence: float
    state: str
    leaders: dict[str, float]
    reason: AbstentionReason | None = None

    def map_people(self, names_by_id: Mapping[str, str]) -> Self:
        best, user = (person_id and names_by_id[person_id] for person_id in (self.best, self.user))
        leaders = {names_by_id[person_id]: probability for person_id, probability in self.leaders.items()}
        return replace(self, best=best, user=user, leaders=leaders)


class WearerChangedEvent(Event, tag="wearer_changed", frozen=True):
    """A debounced change of the identified person. `is_replay` is true for the replay of an archived recording."""

    stream_id: str
    time_s: float
    user: str | None
    previous_user: str | None
    is_replay: bool = False

    def map_people(self, names_by_id: Mapping[str, str]) -> Self:
        # The previous person may have been forgotten since they were identified.
        previous_user = self.previous_user and names_by_id.get(self.previous_user)
        return replace(self, user=self.user and names_by_id[self.user], previous_user=previous_user)


class Notice(Event, kw_only=True, frozen=True):
    """The base class of the events that identify nobody. `message` is for users, and never contains a name."""

    message: str


class ReadyEvent(Notice, tag="ready", frozen=True):
    listen: str
    home: str


class StoppedEvent(Notice, tag="stopped", frozen=True):
    """The last event of a daemon that exits cleanly."""


class StreamStartEvent(Notice, tag="stream_start", frozen=True):
    stream_id: str
    source: str | None
    source_version: str | None


class StreamEndEvent(Notice, tag="stream_end", frozen=True):
    stream_id: str
    sample_count: int
    dropped_count: int
    reason: str


class RecordingStartEvent(Notice, tag="recording_start", frozen=True):
    stream_id: str
    recording_id: str
    app: str | None


class RecordingEndEvent(Notice, tag="recording_end", frozen=True):
    stream_id: str
    recording_id: str
    sample_count: int


class RecordingStoppedEvent(Notice, tag="recording_stopped", frozen=True):
    is_warning = True
    cause: str


class RecordingResumedEvent(Notice, tag="recording_resumed", frozen=True):
    """A write succeeded after `RecordingStoppedEvent`."""


class RecoveredEvent(Notice, tag="recovered", frozen=True):
    recording_id: str
    sample_count: int


class ExpiredEvent(Notice, tag="expired", frozen=True):
    """An unlabeled recording was deleted because of `expire_unlabelled_days`."""


class ModelEvent(Notice, tag="model", frozen=True):
    model_id: str
    recipe: str
    person_count: int


class NoModelEvent(Notice, tag="no_model", frozen=True):
    is_warning = True


class VersionMismatchEvent(Notice, tag="version_mismatch", frozen=True):
    is_warning = True
    stream_id: str
    trained_on: list[str]
    source: str | None
    source_version: str | None


class PausedEvent(Notice, tag="paused", frozen=True):
    """Recording and identification are suspended."""


class ResumedEvent(Notice, tag="resumed", frozen=True):
    """Recording and identification continue after `PausedEvent`."""


class RejectedEvent(Notice, tag="rejected", frozen=True):
    is_warning = True
    kind: str
    count: int


class WarningEvent(Notice, tag="warning", frozen=True):
    is_warning = True


_EVENT_CLASSES: list[type[Event]] = [BlockEvent, VoteEvent, WearerChangedEvent, *Notice.__subclasses__()]
EVENT_CLASSES_BY_NAME = {str(cls.__struct_config__.tag): cls for cls in _EVENT_CLASSES}


def parse_event(fields: EventDict) -> Event:
    """The inverse of `Event.to_dict`."""
    return msgspec.convert(fields, EVENT_CLASSES_BY_NAME[fields["event"]])


def create_decision_events(
    stream_id: str, decision: Decision, person_ids: Sequence[str], offset_s: float = 0.0
) -> tuple[BlockEvent, VoteEvent]:
    """Convert `decision`, whose person indices refer to `person_ids`, to events.

    `offset_s` is the stream time at which identification started.
    """
    time_s = float(round(offset_s + decision.time_s, 3))
    indices = decision.block_prediction, decision.top_person_index
    guess, best = (None if index is None else person_ids[index] for index in indices)
    group_guesses = {group: person_ids[index] for group, index in decision.group_predictions.items()}
    ranking = (-decision.probabilities.round(3)).argsort(kind="stable")[:LEADER_COUNT].tolist() if best else []
    leaders = {person_ids[index]: round(float(decision.probabilities[index]), 3) for index in ranking}
    user = best if decision.state == "identified" else None
    confidence = round(float(decision.confidence), 3)
    return (
        BlockEvent(stream_id, time_s, guess, list(group_guesses), group_guesses),
        VoteEvent(stream_id, time_s, best, user, confidence, decision.state, leaders, decision.reason),
    )


def create_stream_end_event(stream_id: str, sample_count: int, dropped_count: int, reason: str) -> StreamEndEvent:
    message = f"ended ({reason}) after {sample_count} samples, {dropped_count} dropped"
    return StreamEndEvent(stream_id, sample_count, dropped_count, reason, message=message)
