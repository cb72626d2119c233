"""Reads the play history. Labels take precedence over the model's answers, so a correction needs no second write."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from wearer.formats.records import HistoryEntry, Recording, get_timestamp
from wearer.storage.archive import Archive, DamagedRecordingError
lazy from wearer.storage.edits import compute_elapsed_times

type UserTotals = dict[str | None, float]

UNIDENTIFIED_TEXT = "(unidentified)"
UNKNOWN_APP_TEXT = "(unknown app)"
_MIN_PART_S = 1.0
"""A label's edge that is closer than this to an interval's edge does not split the interval."""


class WearInterval(NamedTuple):
    """A period with one wearer. `user` is None if they were not identified, and `seconds` is stream time."""

    user: str | None
    start: datetime
    end: datetime
    seconds: float
    app: str | None
    recording_id: str | None
    offset_s: float | None

    def slice_fraction(self, start_fraction: float, end_fraction: float) -> WearInterval:
        """Return the part between two fractions of this interval, each from 0 to 1."""
        span = self.end - self.start
        return self._replace(
            start=self.start + span * start_fraction,
            end=self.start + span * end_fraction,
            seconds=self.seconds * (end_fraction - start_fraction),
            offset_s=None if self.offset_s is None else self.offset_s + self.seconds * start_fraction,
        )


class _LabelRange(NamedTuple):
    name: str
    start_s: float
    end_s: float


def list_intervals(archive: Archive, since: datetime | None = None) -> list[WearInterval]:
    """Return, oldest first, the intervals that end at or after `since`."""
    entries = _list_entries(archive, since)
    names_by_id: dict[str | None, str] = {person.id: person.name for person in archive.list_people()}
    label_ranges = _get_label_ranges(archive, entries)
    intervals = []
    for entry in entries:
        start, end = datetime.fromisoformat(entry.start), datetime.fromisoformat(entry.end)
        user = names_by_id.get(entry.person_id)
        interval = WearInterval(user, start, end, entry.seconds, entry.app, entry.recording_id, entry.offset_s)
        labels = label_ranges.get(entry.recording_id)
        intervals += _apply_labels(interval, labels) if labels else [interval]
    return intervals


def delete_history(archive: Archive, since: datetime | None) -> None:
    """Delete the intervals that end at or after `since`, or all of them."""
    with archive.begin_transaction() as transaction:
        transaction.delete_history([entry.id for entry in _list_entries(archive, since)])
    archive.truncate_log()


def split_at_midnight(intervals: Iterable[WearInterval], since: datetime | None = None) -> Iterator[WearInterval]:
    """Yield `intervals` in local time, without what precedes `since`, and split so that each lies within one day."""
    for interval in intervals:
        start, end = interval.start.astimezone(), interval.end.astimezone()
        if start.date() >= end.date() and not (since and start < since):
            yield interval._replace(start=start, end=end)
            continue
        edges = [max(start, since or start)]
        while (midnight := datetime.combine(edges[-1].date() + timedelta(days=1), time()).astimezone()) < end:
            edges.append(midnight)
        for part_start, part_end in pairwise([*edges, end]):
            if part_start < part_end:
                seconds = interval.seconds * ((part_end - part_start) / (end - start))
                yield interval._replace(start=part_start.astimezone(), end=part_end, seconds=seconds)


def sum_by_user(intervals: Iterable[WearInterval]) -> UserTotals:
    """Return the seconds of each user, longest first, with the unidentified time last."""
    totals: defaultdict[str | None, float] = defaultdict(float)
    for interval in intervals:
        totals[interval.user] += interval.seconds
    return dict(sorted(totals.items(), key=lambda item: (item[0] is None, -item[1])))


def group_intervals[K: Hashable](
    intervals: Iterable[WearInterval], get_key: Callable[[WearInterval], K]
) -> dict[K, list[WearInterval]]:
    groups = defaultdict(list)
    for interval in intervals:
        groups[get_key(interval)].append(interval)
    return dict(groups)


def group_by_app(intervals: Iterable[WearInterval]) -> dict[str | None, list[WearInterval]]:
    """Return the intervals of each app, with the most used app first."""
    groups = group_intervals(intervals, lambda interval: interval.app)
    return dict(sorted(groups.items(), key=lambda item: -sum(interval.seconds for interval in item[1])))


def _list_entries(archive: Archive, since: datetime | None) -> list[HistoryEntry]:
    return archive.list_history(get_timestamp(max(since.timestamp(), 0)) if since else None)


def _get_label_ranges(archive: Archive, entries: Sequence[HistoryEntry]) -> dict[str | None, list[_LabelRange]]:
    """Return the labels of the recordings of `entries`, in stream time."""
    end_offsets_s = {entry.recording_id: (entry.offset_s or 0.0) + entry.seconds for entry in entries}
    recordings = {segment.recording.id: segment.recording for segment in archive.list_segments()} if entries else {}
    return {
        recording.id: _convert_labels(archive, recording, end_offsets_s[recording.id])
        for recording in recordings.values()
        if recording.id in end_offsets_s
    }


def _convert_labels(archive: Archive, recording: Recording, end_offset_s: float) -> list[_LabelRange]:
    # A label's stored times exclude long gaps, which only a recording whose history outlasts it can have.
    if end_offset_s > recording.seconds + _MIN_PART_S:
        with suppress(DamagedRecordingError):
            times_s = compute_elapsed_times(archive.read_samples(recording)).tolist()
            return [_LabelRange(x.person.name, times_s[x.start], times_s[x.stop - 1]) for x in recording.labels]
    return [_LabelRange(label.person.name, label.start_s, label.stop_s) for label in recording.labels]


def _apply_labels(interval: WearInterval, labels: Sequence[_LabelRange]) -> list[WearInterval]:
    """Split `interval` where the name according to `labels` changes. Unlabeled parts keep the model's answer."""
    if (offset_s := interval.offset_s) is None:
        return [interval]
    edges_s = [0.0]
    for edge_s in sorted(time_s - offset_s for label in labels for time_s in (label.start_s, label.end_s)):
        if edges_s[-1] + _MIN_PART_S <= edge_s <= interval.seconds - _MIN_PART_S:
            edges_s.append(edge_s)
    parts: list[tuple[str | None, float, float]] = []
    for start_s, end_s in pairwise([*edges_s, interval.seconds]):
        middle_s = offset_s + (start_s + end_s) / 2
        user = next((label.name for label in labels if label.start_s <= middle_s < label.end_s), interval.user)
        parts.append((user, parts.pop()[1] if parts and parts[-1][0] == user else start_s, end_s))
    return [
        interval.slice_fraction(start_s / interval.seconds, end_s / interval.seconds)._replace(user=user)
        for user, start_s, end_s in parts
    ]
