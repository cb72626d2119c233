"""Debounces the votes of a stream into changes of wearer, and divides the stream into intervals, one per wearer."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from wearer.protocol.events import BlockEvent, Event, VoteEvent, WearerChangedEvent

CONFIRMATION_S = 2.0
"""A new name is reported after the votes have given it for this long."""
LAPSE_TIMEOUT_S = 15.0
"""A name is withdrawn after this long without a vote for it, and an interval ends after this long without evidence."""
LEADING_LAPSE_TIMEOUT_S = 30.0
"""Replaces `LAPSE_TIMEOUT_S` for a name while the votes are undecided and that person still leads."""
MAX_BACKDATING_S = 120.0
"""The longest time by which an interval may start before it is reported."""
MIN_UNIDENTIFIED_S = 5.0
"""A shorter unidentified interval is assigned to the adjacent person."""
_VOTE_LAG_S = 10.0
"""The longest time for which the votes are assumed to describe the previous wearer after a change."""
_MIN_HANDOVER_GAP_S = 2.0


@dataclass(slots=True)
class Interval:
    """A period of stream time with one wearer. `person_id` is None if they were not identified."""

    person_id: str | None
    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class _Observation(NamedTuple):
    start_s: float
    guess: str | None
    vote: VoteEvent


class WearerTracker:
    """Follows the wearer of the stream `stream_id`, across changes of the model. The result depends on the votes alone.

    `intervals` is in time order. Whatever lies within `MAX_BACKDATING_S` of the latest vote may still be revised.
    """

    def __init__(self, stream_id: str) -> None:
        self.intervals: list[Interval] = []
        self.is_replay = False
        self._stream_id = stream_id
        self._observations: deque[_Observation] = deque()
        self._time_s = self._last_named_s = self._run_start_s = 0.0

    @property
    def interval_start_s(self) -> float | None:
        """The start of the current interval, or None if the headset is not being worn."""
        return self.intervals[-1].start_s if self._observations else None

    def add_vote(self, block: BlockEvent, vote: VoteEvent, hop_s: float) -> list[Event]:
        """Return the changes that `vote` causes. `block` covers at most `hop_s` seconds of new samples."""
        start_s, self._time_s = max(self._time_s, vote.time_s - hop_s), vote.time_s
        observations = self._observations
        is_idle = observations and start_s - observations[-1].vote.time_s >= LAPSE_TIMEOUT_S
        events = self.end_wear() if is_idle else []
        if block.guess is None and vote.reason is None:
            return events
        if not observations:
            self.intervals.append(Interval(None, start_s, start_s))
        if not observations or observations[-1].vote.user != vote.user:
            self._run_start_s = vote.time_s
        observations.append(_Observation(start_s, block.guess, vote))
        while len(observations) > 1 and observations[0].start_s < vote.time_s - MAX_BACKDATING_S:
            observations.popleft()
        self.intervals[-1].end_s = vote.time_s

        previous_id = self.intervals[-1].person_id
        is_leading = vote.state == "listening" and vote.best == previous_id
        lapse_timeout_s = LEADING_LAPSE_TIMEOUT_S if is_leading else LAPSE_TIMEOUT_S
        if vote.user == previous_id:
            self._last_named_s = vote.time_s
        elif vote.user and vote.time_s - self._run_start_s >= CONFIRMATION_S:
            self._end_named_interval()
            self._start_named_interval(vote.user)
            events.append(self._create_event(vote.user, previous_id))
        elif previous_id and vote.time_s - self._last_named_s >= lapse_timeout_s:
            self._end_named_interval()
            events.append(self._create_event(None, previous_id))
        return events

    def end_wear(self) -> list[Event]:
        """End the current interval, because the headset came off or identification stopped. Return the change."""
        if not self._observations:
            return []
        previous_id = self.intervals[-1].person_id
        if self.intervals[-1].end_s - self._last_named_s >= MIN_UNIDENTIFIED_S:
            self._end_named_interval()
        self._observations.clear()
        return [self._create_event(None, previous_id)] if previous_id else []

    def _create_event(self, person_id: str | None, previous_id: str | None) -> Event:
        return WearerChangedEvent(self._stream_id, self._time_s, person_id, previous_id, self.is_replay).add_timestamp()

    def _end_named_interval(self) -> None:
        """If the current interval has a person, end it at the change point and make the remainder unidentified."""
        interval = self.intervals[-1]
        if interval.person_id:
            earliest_s = max(self._last_named_s - _VOTE_LAG_S, interval.start_s + CONFIRMATION_S)
            candidates = [o for o in self._observations if earliest_s <= o.start_s < self._last_named_s]
            change_s = _find_change_point(candidates, lambda o: o.guess != interval.person_id, self._last_named_s)
            self.intervals.append(Interval(None, change_s, interval.end_s))
            interval.end_s = change_s

    def _start_named_interval(self, person_id: str) -> None:
        """Assign the current, unidentified interval to `person_id` from the change point on."""
        unidentified, self._last_named_s = self.intervals.pop(), self._time_s
        earliest_s = gap_end_s = unidentified.start_s
        previous_end_s = self._observations[0].start_s
        for start_s, _, vote in self._observations:
            if start_s - previous_end_s >= _MIN_HANDOVER_GAP_S and start_s < self._run_start_s:
                gap_end_s = max(gap_end_s, start_s)
            if vote.state == "unknown":
                earliest_s = max(earliest_s, vote.time_s - _VOTE_LAG_S)
            previous_end_s = vote.time_s
        candidates = [o for o in self._observations if o.start_s >= max(earliest_s, gap_end_s)]
        change_s = _find_change_point(candidates, lambda o: person_id in (o.guess, o.vote.best), self._time_s)
        if unidentified.start_s < change_s == self._observations[0].start_s:
            # No change point was observed, so a guest who resembles this person may have preceded them.
            change_s = max(self._run_start_s - _VOTE_LAG_S, change_s)
        if change_s - unidentified.start_s >= MIN_UNIDENTIFIED_S:
            self.intervals.append(Interval(None, unidentified.start_s, change_s))
        else:
            change_s = gap_end_s
        if self.intervals and (self.intervals[-1].person_id, self.intervals[-1].end_s) == (person_id, change_s):
            change_s = self.intervals.pop().start_s
        self.intervals.append(Interval(person_id, change_s, self._time_s))


def _find_change_point(
    observations: Sequence[_Observation], is_after_change: Callable[[_Observation], bool], default_s: float
) -> float:
    """Return the start of the suffix in which `is_after_change` has the largest majority, else `default_s`."""
    majorities = accumulate(1 if is_after_change(observation) else -1 for observation in reversed(observations))
    suffixes = zip(majorities, (observation.start_s for observation in reversed(observations)), strict=True)
    return max([(0, default_s), *suffixes])[1]
