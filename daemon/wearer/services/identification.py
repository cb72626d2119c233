"""Converts the samples of one stream into identification events, for the server and the Python API."""

from collections import Counter
from collections.abc import Iterable

from wearer.protocol.events import Event, VoteEvent, create_decision_events
from wearer.services.tracking import Interval, WearerTracker
from wearer.storage.models import NamedModel
from wearer_models.core.decision import AbstentionReason, Decision
from wearer_models.core.samples import HEADSET_OFF, Samples, split_batches, validate_samples
from wearer_models.recipes.pipeline import Pipeline


class IdentificationSession:
    """Runs `model` on the stream `stream_id`. Its events identify people by id.

    `offset_s` is the stream time at which the session starts; it is added to the time of each event.
    A stream that changes its model passes the same `tracker` to each of its sessions.
    """

    def __init__(
        self, model: NamedModel, stream_id: str, offset_s: float = 0.0, tracker: WearerTracker | None = None
    ) -> None:
        self.tracker = tracker or WearerTracker(stream_id)
        self._pipeline = Pipeline(model.model)
        self._hop_s = model.model.recipe.hop_s
        self._person_ids = model.metadata.person_ids
        self._stream_id = stream_id
        self._offset_s = offset_s

    @property
    def next_block_time(self) -> float:
        """The sample timestamp that completes the next block. Callers may buffer earlier samples."""
        return self._pipeline.next_step_end_s

    def process_samples(self, samples: Samples) -> list[Event]:
        """Return the events of the blocks that the validated `samples` complete: block, vote, and any change."""
        events: list[Event] = []
        start = 0
        for row in sorted(row for row, marker in samples.markers.items() if marker == HEADSET_OFF):
            events += self._create_events(self._pipeline.process_samples(samples[start : row + 1]))
            events += self.tracker.end_wear()
            start = row + 1
        if start < len(samples):
            events += self._create_events(self._pipeline.process_samples(samples[start:] if start else samples))
        return events

    def finish_stream(self) -> list[Event]:
        """Return the events of the last, incomplete block, if it is long enough, and withdraw the name."""
        return self._create_events(self._pipeline.flush()) + self.tracker.end_wear()

    def _create_events(self, decisions: list[Decision]) -> list[Event]:
        events: list[Event] = []
        for decision in decisions:
            block, vote = create_decision_events(self._stream_id, decision, self._person_ids, self._offset_s)
            events += block, vote, *self.tracker.add_vote(block, vote, self._hop_s)
        return events


def find_intervals(model: NamedModel, batches: Iterable[Samples]) -> tuple[list[Interval], Counter[AbstentionReason]]:
    """Return the intervals of the complete stream `batches`, and the number of votes with each abstention reason."""
    session, reason_counts = IdentificationSession(model, ""), Counter[AbstentionReason]()
    for batch in split_batches(map(validate_samples, batches)):
        events = session.process_samples(batch)
        reason_counts.update(event.reason for event in events if isinstance(event, VoteEvent) and event.reason)
    session.finish_stream()
    return session.tracker.intervals, reason_counts
