"""Converts the intervals of a live stream into history entries, and stores them."""

import secrets
import time
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wearer.common.home import Home
from wearer.formats.records import HistoryEntry, get_timestamp
from wearer.services.tracking import MAX_BACKDATING_S, Interval, WearerTracker
from wearer.storage.archive import Archive

UPDATE_INTERVAL_S = 15.0
"""The stream time between updates, which is the most history that a killed daemon loses."""
_MIN_ENTRY_S = 1.0


class HistoryUpdate(NamedTuple):
    saved_entries: list[HistoryEntry]
    deleted_ids: list[str]


class _Context(NamedTuple):
    app: str | None
    recording_id: str | None
    recording_start_s: float | None


class StreamHistory:
    """Follows `tracker`. It creates one entry for each interval, or several if the app or the recording changes."""

    def __init__(self, tracker: WearerTracker) -> None:
        self._tracker = tracker
        self._id_prefix = secrets.token_hex(6)
        self._contexts: list[tuple[float, _Context]] = []
        self._clock_points: deque[tuple[float, float]] = deque()
        self._timestamps: dict[float, str] = {}
        self._entries: dict[int, dict[str, HistoryEntry]] = {}
        self._first_revisable_index = 0
        self._stream_time_s = self._next_update_s = 0.0
        self._change_key: object = None

    def record_context(
        self, stream_time_s: float, app: str | None, recording_id: str | None, recording_start_s: float | None
    ) -> None:
        """Describe the samples from the previous call up to `stream_time_s`, which have just arrived.

        `recording_start_s` is the stream time of the first sample of `recording_id`.
        """
        context = _Context(app, recording_id, recording_start_s)
        if not self._contexts:
            self._contexts.append((0.0, context))
        elif self._contexts[-1][1] != context:
            self._contexts.append((self._stream_time_s, context))
        self._stream_time_s = stream_time_s
        self._clock_points.append((stream_time_s, time.time()))

    def collect_update(self, force: bool = False) -> HistoryUpdate | None:
        """Return what differs from the previous update, after a change, `UPDATE_INTERVAL_S`, or if `force` is true."""
        intervals = self._tracker.intervals
        change_key = len(intervals), len(self._contexts), self._tracker.interval_start_s
        is_due = force or change_key != self._change_key or self._stream_time_s >= self._next_update_s
        if not is_due or not self._contexts:
            return None
        self._change_key, self._next_update_s = change_key, self._stream_time_s + UPDATE_INTERVAL_S
        previous = {key: entry for entries in self._entries.values() for key, entry in entries.items()}
        self._entries = {
            index: {entry.id: entry for entry in self._create_entries(intervals[index])}
            for index in range(self._first_revisable_index, len(intervals))
        }
        current = {key: entry for entries in self._entries.values() for key, entry in entries.items()}
        self._discard_final_state()
        saved_entries = [entry for key, entry in current.items() if previous.get(key) != entry]
        deleted_ids = [key for key in previous if key not in current]
        return HistoryUpdate(saved_entries, deleted_ids) if saved_entries or deleted_ids else None

    def _create_entries(self, interval: Interval) -> Iterator[HistoryEntry]:
        end = self._stream_time_s, None  # The tracker may be ahead of the samples whose context is known.
        for (context_start_s, context), (context_end_s, _) in pairwise([*self._contexts, end]):
            start_s, end_s = max(interval.start_s, context_start_s), min(interval.end_s, context_end_s)
            if context and end_s - start_s >= _MIN_ENTRY_S:
                origin_s = context.recording_start_s
                yield HistoryEntry(
                    id=f"{self._id_prefix}-{round(start_s * 1000)}",
                    person_id=interval.person_id,
                    start=self._get_timestamp(start_s),
                    end=self._get_timestamp(end_s),
                    seconds=round(end_s - start_s, 3),
                    app=context.app,
                    recording_id=context.recording_id,
                    offset_s=None if origin_s is None else round(max(start_s - origin_s, 0.0), 3),
                )

    def _get_timestamp(self, stream_time_s: float) -> str:
        """Return the wall-clock time at which the sample at `stream_time_s` arrived."""
        if stream_time_s not in self._timestamps:
            stream_times_s, posix_times = np.array(self._clock_points).T
            # Samples arrive in batches, so the stream's first sample precedes the first point by up to a block.
            lead_s = min(max(stream_times_s[0] - stream_time_s, 0.0), 1.0)
            posix_time = float(np.interp(stream_time_s, stream_times_s, posix_times) - lead_s)
            self._timestamps[stream_time_s] = get_timestamp(posix_time)
        return self._timestamps[stream_time_s]

    def _discard_final_state(self) -> None:
        """Drop what the tracker can no longer revise, which bounds the cost of an update."""
        intervals, final_s = self._tracker.intervals, self._stream_time_s - 2 * MAX_BACKDATING_S
        # The last two intervals stay, because the tracker may merge them.
        while (
            self._first_revisable_index < len(intervals) - 2 and intervals[self._first_revisable_index].end_s < final_s
        ):
            del self._entries[self._first_revisable_index]
            self._first_revisable_index += 1
        while len(self._clock_points) > 1 and self._clock_points[1][0] < final_s:
            self._clock_points.popleft()
        used = {time for entries in self._entries.values() for e in entries.values() for time in (e.start, e.end)}
        self._timestamps = {time_s: timestamp for time_s, timestamp in self._timestamps.items() if timestamp in used}


def store_update(home: Home, update: HistoryUpdate) -> None:
    """Write `update` in one transaction. This blocks while another process writes to the catalogue."""
    with Archive(home) as archive, archive.begin_transaction() as transaction:
        transaction.delete_history(update.deleted_ids)
        transaction.save_history(update.saved_entries)
