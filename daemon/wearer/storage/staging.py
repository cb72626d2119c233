"""Writes samples to a table in the scratch directory, from where a transaction moves it into the archive."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from copy import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wearer.common.files import write_new_file
from wearer.common.home import Home
from wearer.formats.duration import RecordingClock
from wearer.formats.journal import JournalReader, JournalWriter
from wearer.formats.records import Recording
from wearer_models.core.channels import COLUMN_INDEX
from wearer_models.core.samples import Samples, merge_batches
lazy from wearer.formats import tables

MIN_BATCH_ROW_COUNT = 2048
"""Journal entries and other small batches are merged to this size, which amortizes the cost per batch."""
_MAX_BUFFERED_ROW_COUNT = 32_768

type BatchReader = Callable[[], Iterable[Samples]]


class SampleSummary:
    """The count, duration and digest of a stream of samples. The digest does not depend on the batch boundaries."""

    def __init__(self, column_names: Iterable[str]) -> None:
        self.sample_count = 0
        self._clock = RecordingClock()
        self._columns = [COLUMN_INDEX[name] for name in column_names if name in COLUMN_INDEX]
        self._time_hash, self._value_hash = hashlib.sha256(), hashlib.sha256(json.dumps(self._columns).encode())
        self._markers: list[tuple[int, str]] = []

    def add_batch(self, batch: Samples) -> Samples:
        """Add `batch` to the summary, and return it."""
        self._time_hash.update(np.ascontiguousarray(batch.time).data)
        self._value_hash.update(np.ascontiguousarray(batch.select_columns(self._columns)).ravel().data)
        self._markers += [(self.sample_count + row, marker) for row, marker in sorted(batch.markers.items())]
        self._clock.convert_timestamps(batch.time)
        self.sample_count += len(batch)
        return batch

    @property
    def duration_s(self) -> float:
        return self._clock.elapsed_s

    @property
    def digest(self) -> str:
        data = self._time_hash.digest() + self._value_hash.digest() + json.dumps(self._markers).encode()
        return hashlib.sha256(data).hexdigest()

    def update_recording(self, recording: Recording) -> Recording:
        """Return a copy of `recording` that describes a table of these samples."""
        return replace(recording, form="table", samples=self.sample_count, seconds=self.duration_s, digest=self.digest)


class StagedTable(NamedTuple):
    path: Path
    summary: SampleSummary


def stage_table(home: Home, read_batches: BatchReader) -> StagedTable:
    """Write a table. `read_batches` is called twice, for the columns and for the rows, and must repeat its samples."""
    columns = tables.get_required_columns(read_batches())
    path, summary = home.create_scratch_path(".parquet"), SampleSummary(columns)
    with write_new_file(path) as file:
        tables.write_parquet(file, map(summary.add_batch, merge_batches(read_batches(), MIN_BATCH_ROW_COUNT)), columns)
    return StagedTable(path, summary)


@contextmanager
def spool_batches(home: Home, batches: Iterable[Samples]) -> Iterator[BatchReader]:
    """Make `batches` readable repeatedly: from memory up to `_MAX_BUFFERED_ROW_COUNT` rows, else from a journal."""
    batches, buffer, row_count = iter(batches), [], 0
    for batch in batches:
        buffer.append(batch)
        if (row_count := row_count + len(batch)) > _MAX_BUFFERED_ROW_COUNT:
            break
    else:
        yield lambda: buffer
        return
    path = home.create_scratch_path(".journal")
    try:
        with closing(JournalWriter(path)) as journal:
            # Popping releases each buffered batch once it is written.
            for batch in chain((buffer.pop(0) for _ in range(len(buffer))), batches):
                journal.append_samples(batch)
        yield lambda: JournalReader(path).read_samples()
    finally:
        path.unlink(missing_ok=True)
