"""Checks that timestamps give a possible sample rate, and splits a logger's timestamps at its restarts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from wearer_models.core.arrays import Float64Array
from wearer_models.core.clock import RESTART_THRESHOLD_S, StreamClock
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, merge_batches

MIN_RATE_HZ, MAX_RATE_HZ = 0.5, 10_000

_MIN_INTERVAL_COUNT = 10
_INSPECTED_ROW_COUNT = 256
_UNIT_NAMES = {1.0: "seconds", 1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}


def _check_sample_rate(time: Float64Array, units_per_second: float, column: str, unit_name: str) -> None:
    """Raise `ValueError` if the median rate of `time` is impossible. The message blames `unit_name`."""
    intervals = np.diff(time)
    if len(positive := intervals[intervals > 0]) < _MIN_INTERVAL_COUNT:
        return
    interval = float(np.median(positive))
    if not MIN_RATE_HZ <= (rate_hz := units_per_second / interval) <= MAX_RATE_HZ:
        units = [name for factor, name in _UNIT_NAMES.items() if 5 <= factor / interval <= 2000]
        hint = f": the values appear to be {units[0]}" if units else ", or the timestamps contain thousands separators"
        raise ValueError(f"{column} gives a sample rate of {rate_hz:.3g} Hz; {unit_name} is wrong{hint}")


def limit_table_rate(batches: Iterable[Samples], path: Path) -> Iterator[Samples]:
    """Yield the `batches` of the recording table at `path`, or raise `WearerError` if their rate is impossible."""
    batches = iter(batches)
    first = next(merge_batches(batches, _INSPECTED_ROW_COUNT))
    try:
        # Timestamps that are not in order have no rate.
        if np.sum(np.diff(first.time) < 0) <= len(first) / 10:
            _check_sample_rate(first.time, 1.0, "time_s", "the time unit")
    except ValueError as error:
        raise WearerError(f"{path}: {error}; time_s must be in seconds") from None
    clock, elapsed_s, row_count = StreamClock(), np.empty(0), 0
    for batch in chain([first], batches):
        elapsed_s = np.concatenate([elapsed_s[-MAX_RATE_HZ:], clock.convert_timestamps(batch.time)])
        row_count += len(batch)
        if (elapsed_s[MAX_RATE_HZ:] - elapsed_s[:-MAX_RATE_HZ] < 0.999).any():
            cause = f"more than {MAX_RATE_HZ:,} rows are within one second of time_s, which is the limit"
            raise WearerError(f"{path}, before row {row_count + 1:,}: {cause}")
        yield batch


def check_logger_timestamps(time: Float64Array, units_per_second: float, column: str) -> None:
    """Raise `ValueError` if one sensor's `time` has an impossible rate, or too low a resolution to order its rows."""
    _check_sample_rate(time, units_per_second, column, "time_unit")
    intervals_s = np.diff(time) / units_per_second
    changes = intervals_s[intervals_s != 0]
    rows_per_timestamp = len(time) / (len(changes) + 1)
    if len(time) > 2 * _MIN_INTERVAL_COUNT and rows_per_timestamp > 5:
        resolution_s = np.median(np.abs(changes)) if len(changes) else np.inf
        if resolution_s > 0.09 or rows_per_timestamp / resolution_s > MAX_RATE_HZ:
            raise ValueError(f"{column} has {rows_per_timestamp:,.0f} rows per timestamp; its resolution is too low")


def split_at_restarts(
    time: Float64Array, units_per_second: float, header_rows: Sequence[int], column: str
) -> list[slice]:
    """Return the rows of each recording in `time`, or raise `ValueError`. `header_rows` follow a repeated header."""
    check_logger_timestamps(time, units_per_second, column)
    intervals_s = np.diff(time) / units_per_second
    # Some loggers repeat the header at every flush, so it indicates a restart only if the time also jumps.
    follows_header = np.isin(np.arange(1, len(time)), header_rows)
    is_discontinuous = (intervals_s < 0) | (intervals_s > RESTART_THRESHOLD_S)
    is_restart = (intervals_s < -RESTART_THRESHOLD_S) | (follows_header & is_discontinuous)
    boundaries = [0, *(np.flatnonzero(is_restart) + 1).tolist(), len(time)]
    if len(boundaries) > 3 + len(time) / 20 or np.sum(intervals_s < 0) > np.sum(intervals_s > 0) + 1:
        raise ValueError(f"{column} decreases repeatedly; sort the rows by it in ascending order")
    return [slice(start, stop) for start, stop in pairwise(boundaries)]
