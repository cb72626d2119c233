"""`Samples`, the batch type that every reader yields and every stage consumes, and operations on batches."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wearer_models.core.arrays import Float32Array, Float64Array
from wearer_models.core.channels import CHANNEL_COUNT
from wearer_models.core.errors import WearerError

RECENTER = "recenter"
HEADSET_OFF = "headset_off"
HEADSET_ON = "headset_on"
BREAK_MARKERS = (RECENTER, HEADSET_OFF, HEADSET_ON)
"""Markers across which poses are not comparable."""

MAX_MARKER_LENGTH = 200
MAX_TIME_S = 1e12
"""The largest absolute timestamp. Beyond it, a float64 cannot resolve the sample interval."""
MISSING_COUNTER = -1
"""The value of `seq` or `pc_time_ns` for a sample that has none."""
BATCH_ROW_COUNT = 8192
"""The batch size for reading and processing files, which bounds their memory use."""


@dataclass(frozen=True)
class Samples:
    """Consecutive samples of one stream in arrival order. `time` may repeat or decrease; NaN means "not tracked"."""

    time: Float64Array
    values: Float32Array
    """One row per sample, one column per entry of `CHANNELS`."""
    markers: Mapping[int, str] = field(default_factory=dict)
    """By row index, the event that occurred immediately before that sample."""
    seq: NDArray[np.int64] | None = None
    pc_time_ns: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Samples:
        return Samples(
            self.time[rows],
            self.values[rows],
            self._slice_markers(range(len(self))[rows]) if self.markers else {},
            None if self.seq is None else self.seq[rows],
            None if self.pc_time_ns is None else self.pc_time_ns[rows],
        )

    def _slice_markers(self, rows: range) -> dict[int, str]:
        """Return the markers of `rows`. The marker of a row that `rows.step` skips moves to the next selected row.

        If several markers move to one row, it keeps the last of `BREAK_MARKERS`, or else the last marker.
        """
        selected = [item for item in self.markers.items() if 0 <= (item[0] - rows.start) / rows.step <= len(rows) - 1]
        selected.sort(key=lambda item: (item[1] in BREAK_MARKERS, item[0]))
        return dict(sorted({math.ceil((row - rows.start) / rows.step): marker for row, marker in selected}.items()))

    def get_tracked_columns(self) -> list[int]:
        """Return the indexes of the columns that contain a value other than NaN."""
        columns: list[int] = np.flatnonzero(~np.isnan(self.values).all(axis=0)).tolist()
        return columns

    def select_columns(self, columns: list[int]) -> Float32Array:
        """Return the values of `columns`, which must be in ascending order."""
        return self.values if len(columns) == CHANNEL_COUNT else self.values.take(columns, axis=1)


def validate_samples(samples: Samples) -> Samples:
    """Return caller-built `samples` with the standard dtypes. Raise `WearerError` if they could not be stored."""
    time, values = np.asarray(samples.time, np.float64), np.asarray(samples.values, np.float32)
    if time.ndim != 1 or values.shape != (len(time), CHANNEL_COUNT):
        raise WearerError(
            f"samples need n times and n rows of {CHANNEL_COUNT} values, not {time.shape}, {values.shape}"
        )
    if not (np.abs(time) <= MAX_TIME_S).all():
        raise WearerError(f"each value of time must be a number of seconds from {-MAX_TIME_S:g} to {MAX_TIME_S:g}")
    for row, marker in samples.markers.items():
        if not isinstance(marker, str) or len(marker) > MAX_MARKER_LENGTH or re.search(r"[\ud800-\udfff]", marker):
            raise WearerError(f"markers[{row}] must be valid Unicode text of at most {MAX_MARKER_LENGTH} characters")
    return replace(samples, time=time, values=values)


def expand_columns(values: Float32Array, columns: list[int]) -> Float32Array:
    """Invert `Samples.select_columns`: return full-width rows with `values` in `columns` and NaN elsewhere."""
    if len(columns) == CHANNEL_COUNT:
        return values
    expanded = create_untracked_values(len(values))
    # The columns form a few contiguous ranges, and slice assignment is several times faster than list indexing.
    for start, stop in pairwise(np.flatnonzero(np.diff(columns, prepend=-2, append=-2) != 1).tolist()):
        expanded[:, columns[start] : columns[stop - 1] + 1] = values[:, start:stop]
    return expanded


def create_untracked_values(row_count: int) -> Float32Array:
    """Return `row_count` full-width rows of NaN."""
    return np.full((row_count, CHANNEL_COUNT), np.nan, np.float32)


def concatenate_samples(batches: Iterable[Samples]) -> Samples:
    """Return the consecutive `batches` as one batch."""
    batches = list(batches)
    if not batches:
        return Samples(np.empty(0), create_untracked_values(0))

    def concatenate_counters(columns: list[NDArray[np.int64] | None]) -> NDArray[np.int64] | None:
        if all(column is None for column in columns):
            return None
        pairs = zip(map(len, batches), columns, strict=True)
        return np.concatenate([np.full(size, MISSING_COUNTER) if column is None else column for size, column in pairs])

    offsets = zip(np.cumsum([0, *map(len, batches)]).tolist(), batches, strict=False)
    return Samples(
        np.concatenate([batch.time for batch in batches]),
        np.concatenate([batch.values for batch in batches]),
        {offset + row: marker for offset, batch in offsets for row, marker in batch.markers.items()},
        concatenate_counters([batch.seq for batch in batches]),
        concatenate_counters([batch.pc_time_ns for batch in batches]),
    )


def merge_batches(batches: Iterable[Samples], min_row_count: int = BATCH_ROW_COUNT) -> Iterator[Samples]:
    """Concatenate consecutive `batches` so that each result but the last has at least `min_row_count` rows."""
    pending: list[Samples] = []
    row_count = 0
    for batch in filter(None, batches):
        pending.append(batch)
        row_count += len(batch)
        if row_count >= min_row_count:
            yield concatenate_samples(pending) if len(pending) > 1 else batch
            pending, row_count = [], 0
    if pending:
        yield concatenate_samples(pending) if len(pending) > 1 else pending[0]


def split_batches(batches: Iterable[Samples], max_row_count: int = BATCH_ROW_COUNT) -> Iterator[Samples]:
    """Slice `batches` so that each result has at most `max_row_count` rows."""
    return (batch[row : row + max_row_count] for batch in batches for row in range(0, len(batch), max_row_count))


def slice_batches(batches: Iterable[Samples], start: int, stop: int | None) -> Iterator[Samples]:
    """Yield rows `start` to `stop` (exclusive) of the consecutive `batches`, without consuming later batches."""
    offset = 0
    for batch in batches:
        if selected := batch[max(start - offset, 0) : None if stop is None else stop - offset]:
            yield selected
        offset += len(batch)
        if stop is not None and offset >= stop:
            return
