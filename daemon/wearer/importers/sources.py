"""Sources: files, or groups of files, that contain recordings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wearer.common.progress import MessageCallback
from wearer.common.text import escape_formula
from wearer.formats.tables import COLUMN_TYPES, decode_batch, read_parquet
from wearer.importers.conventions import Conventions
from wearer.importers.excerpts import Excerpt, select_runs
from wearer.importers.header import Header
from wearer.importers.matching import MatchedFile
from wearer.importers.merging import merge_series
from wearer.importers.plausibility import check_plausibility, report_table_findings
from wearer.importers.replays import REPLAY_CONVENTIONS, read_replay
from wearer.importers.rows import RowReader, RowSchema
from wearer.importers.series import SeriesMap, read_series, zip_recordings
from wearer.importers.timing import limit_table_rate
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import BATCH_ROW_COUNT, BREAK_MARKERS, MAX_TIME_S, Samples

type Source = TableSource | LoggerSource | ReplaySource

_CHECKED_RUN_COUNT = 512


@dataclass(frozen=True)
class TableSource:
    """A recording table. It is always one recording, and its values are read bit for bit."""

    path: Path
    header: Header | None = None
    """None for Parquet."""
    format_name = "table"

    def __str__(self) -> str:
        return str(self.path)

    def read_recordings(self, on_message: MessageCallback, is_strict: bool = True) -> list[Iterator[Samples]]:
        """Return one lazy iterator of sample batches. Findings go to `on_message` as warnings, even if `is_strict`."""
        return [report_table_findings(self.read_batches(on_message), str(self), on_message)]

    def read_batches(self, on_message: MessageCallback) -> Iterator[Samples]:
        """Yield the samples, subject to the limits but without a plausibility check."""
        batches = self._read_csv(self.header, on_message) if self.header else read_parquet(self.path, is_external=True)
        return limit_table_rate(batches, self.path)

    def _read_csv(self, header: Header, on_message: MessageCallback) -> Iterator[Samples]:
        types = {name: column_type for name, column_type in COLUMN_TYPES.items() if name in header}
        row_count = 0
        for table in RowReader(self.path, header, RowSchema(types, "time_s", MAX_TIME_S), on_message).read_tables():
            if table is None:
                raise WearerError(f"{self.path} has its header twice; save each recording as a separate file")
            for batch in table.to_batches(BATCH_ROW_COUNT):
                try:
                    samples = decode_batch(batch, {name: name for name in types}, row_count)
                except ValueError as error:
                    raise WearerError(f"{self.path}: {error}") from None
                markers = {row: _parse_marker(text) for row, text in samples.markers.items() if text.strip()}
                yield replace(samples, markers=markers)
                row_count += len(samples)
        if not row_count:
            raise WearerError(f"{self.path} contains no samples")


def _parse_marker(cell: str) -> str:
    """Return the marker in `cell`. Standard markers are case-insensitive, and `escape_formula` is reversed."""
    if (marker := cell.strip().casefold()) in BREAK_MARKERS:
        return marker
    return cell[1:] if cell == escape_formula(cell[1:]) else cell.strip()


@dataclass(frozen=True)
class LoggerSource:
    """A logger's file, or its per-sensor files. Each start of the logger is one recording."""

    files: list[MatchedFile]

    @property
    def path(self) -> Path:
        return self.files[0].path

    @property
    def format_name(self) -> str:
        return self.files[0].layout.name

    def __str__(self) -> str:
        return " + ".join([str(self.path), *(file.path.name for file in self.files[1:])])

    def read_recordings(self, on_message: MessageCallback, is_strict: bool = True) -> list[Iterator[Samples]]:
        """Parse the files, and return one iterator of sample batches per recording. `on_message` receives warnings.

        If `is_strict`, an implausible recording raises `WearerError`, and an implausible sensor is untracked.
        """
        layout = self.files[0].layout
        by_file = [read_series(file, on_message) for file in self.files]
        if not any(by_file) and not layout.is_lenient:
            raise WearerError(f"{self} contains no samples")
        for file, recordings in zip(self.files, by_file, strict=True):
            if not recordings:
                on_message(f"{file.path} contains no samples")
        recordings = zip_recordings(by_file)
        missing = {sensor.name for sensor in layout.sensors}.difference(*recordings)
        if recordings and missing and not layout.is_builtin:
            on_message(f"{self} has no data for {', '.join(sorted(missing))}, which the layout {layout.name} maps")
        if (name := self.files[0].parse_head_file_name()) and name.sensor != "head":
            on_message(f"{self}: its name contains {name.text}, but the layout {layout.name} reads it as the head")
        description = str(self) if layout.is_builtin else f"{self}, with the layout {layout.name}"
        return [
            _check_recording(sensors, layout.conventions, description, on_message, is_strict) for sensors in recordings
        ]


@dataclass(frozen=True)
class ReplaySource:
    """A binary replay file."""

    path: Path

    @property
    def format_name(self) -> str:
        return self.path.suffix[1:].lower()

    def __str__(self) -> str:
        return str(self.path)

    def read_recordings(self, on_message: MessageCallback, is_strict: bool = True) -> list[Iterator[Samples]]:
        """Like `LoggerSource.read_recordings`."""
        recordings = read_replay(self.path)
        return [_check_recording(item, REPLAY_CONVENTIONS, str(self), on_message, is_strict) for item in recordings]


def _check_recording(
    sensors: SeriesMap, conventions: Conventions, description: str, on_message: MessageCallback, is_strict: bool
) -> Iterator[Samples]:
    """Merge `sensors`, check their plausibility, and return their batches without the invalid sensors."""
    if untracked := [name for name, series in sensors.items() if np.isnan(series.values).all()]:
        on_message(f"{description}: every reading of {', '.join(untracked)} is invalid or a placeholder, so untracked")
    recording = merge_series(sensors, conventions)
    runs = select_runs(len(recording.time), _CHECKED_RUN_COUNT)
    excerpt = Excerpt.from_samples(recording.create_samples(runs.ravel()), np.arange(runs.size).reshape(runs.shape))
    invalid_sensors: set[str] = set()
    for finding in check_plausibility(excerpt, conventions):
        if finding.is_fatal and is_strict:
            raise WearerError(
                f"{description}: {finding.message}. If the motion is real, import with --allow-implausible"
            )
        names = finding.invalid_sensors if is_strict else ()
        invalid_sensors.update(names)
        on_message(f"{description}: {finding.message}" + f". Left untracked: {', '.join(names)}" * bool(names))
    return recording.generate_batches(invalid_sensors)
