"""Reads a logger's file into one time series per sensor, in OpenXR units and axes."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wearer.common.progress import MessageCallback
from wearer.importers.header import Header, normalize_column, open_text, read_chunks
from wearer.importers.layouts import Layout, SensorMapping
from wearer.importers.matching import MatchedFile
from wearer.importers.progress import track_batches
from wearer.importers.readings import convert_fields, parse_flag
from wearer.importers.rows import RowReader, RowSchema, get_float_column
from wearer.importers.timing import check_logger_timestamps, split_at_restarts
from wearer_models.core.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import MAX_TIME_S

_EARLY_CHECK_ROW_COUNT = 10_000
"""A first chunk with this many rows has its timestamps checked before the rest of the file is read."""


@dataclass(frozen=True)
class SensorSeries:
    """One sensor's consecutive readings from the file at `path`."""

    path: Path
    time: Float64Array
    """In the logger's unit, so that timestamps from different files compare exactly."""
    values: Float32Array
    """The sensor's channels in the order of `CHANNELS`. An eye's optional position follows its rotation."""


type SeriesMap = dict[str, SensorSeries]
"""The series of one recording, by sensor name."""

type _Rows = slice | BoolArray | IndexArray

type _SensorTables = Iterator[tuple[Any, Sequence[SensorMapping]]]
"""Arrow tables, each with the sensors that it contains. A table of None marks a repeated header."""


def read_series(file: MatchedFile, on_message: MessageCallback) -> list[SeriesMap]:
    """Return one `SeriesMap` per recording in `file`. Each restart of the logger begins a recording."""
    try:
        return _read_sensors(file, on_message)
    except ValueError as error:
        raise WearerError(f"{file.path}, with the layout {file.layout.name}: {error}") from None


def _read_sensors(file: MatchedFile, on_message: MessageCallback) -> list[SeriesMap]:
    layout, path = file.layout, file.path
    chunks: list[list[SensorSeries]] = [[] for _ in layout.sensors]
    header_indexes: list[list[int]] = [[] for _ in layout.sensors]
    for table, sensors in _read_csv(file, file.header, on_message) if file.header else _read_log(file, on_message):
        for sensor in sensors:
            index = layout.sensors.index(sensor)
            if table is None:
                header_indexes[index].append(len(chunks[index]))
            elif len((series := _extract_series(path, table, sensor, layout)).time):
                if not chunks[index] and len(series.time) >= _EARLY_CHECK_ROW_COUNT:
                    check_logger_timestamps(series.time, layout.conventions.units_per_second, layout.time_column)
                chunks[index].append(series)
    by_sensor = [
        [{sensor.name: series} for series in _split_chunks(sensor_chunks, indexes, layout)]
        for sensor, sensor_chunks, indexes in zip(layout.sensors, chunks, header_indexes, strict=True)
        if sensor_chunks
    ]
    return zip_recordings(by_sensor)


def zip_recordings(inputs: Sequence[Sequence[SeriesMap]]) -> list[SeriesMap]:
    """Merge the n-th recording of every item of `inputs`. If several contain a sensor, the first takes precedence."""
    inputs = [recordings for recordings in inputs if recordings]
    if len(set(map(len, inputs))) > 1:
        first_series = [(len(recordings), *next(iter(recordings[0].items()))) for recordings in inputs]
        counts = ", ".join(f"{count} for {name} in {series.path}" for count, name, series in first_series)
        raise WearerError(f"logger restarts split the sensors into different numbers of recordings: {counts}")
    return [
        {name: series for recording in reversed(recordings) for name, series in recording.items()}
        for recordings in zip(*inputs, strict=True)
    ]


def _create_row_schema(layout: Layout, sensors: Sequence[SensorMapping]) -> RowSchema:
    types = {column: pa.string() for sensor in sensors for column in sensor.text_columns}
    types |= {layout.eye_rows[0]: pa.string()} if layout.eye_rows else {}
    numeric_columns = [layout.time_column, *(column for sensor in sensors for column in sensor.numeric_columns)]
    if conflicts := [column for column in numeric_columns if column in types]:
        raise WearerError(f"the layout {layout.name} uses {conflicts[0]} both as a number and in `rows` or `valid`")
    types |= dict.fromkeys(numeric_columns, pa.float64())
    spellings: dict[str, str] = {}
    for column in types:
        if (other := spellings.setdefault(normalize_column(column), column)) != column:
            raise WearerError(f"the layout {layout.name} spells one column as both {other} and {column}; keep one")
    units_per_second = layout.conventions.units_per_second
    return RowSchema(
        types,
        layout.time_column,
        MAX_TIME_S / 2 * units_per_second,
        layout.skips_invalid_rows,
        layout.strip_pattern,
        allows_truncation=True,
        units_per_second=units_per_second,
    )


def _read_csv(file: MatchedFile, header: Header, on_message: MessageCallback) -> _SensorTables:
    tables = RowReader(file.path, header, _create_row_schema(file.layout, file.sensors), on_message).read_tables()
    tables = track_batches(tables, f"Reading {file.path}", on_message)
    return ((table, file.sensors) for table in (_overlap_tables(tables) if file.layout.eye_rows else tables))


def _read_log(file: MatchedFile, on_message: MessageCallback) -> _SensorTables:
    readers = []
    for sensor in file.sensors:
        header = Header(0, ",", sensor.log_columns, sensor.log_columns)
        readers.append((sensor, RowReader(file.path, header, _create_row_schema(file.layout, [sensor]), on_message)))
    with open_text(file.path) as stream:
        for text in track_batches(read_chunks(stream), f"Reading {file.path}", on_message, "characters"):
            for sensor, reader in readers:
                if sensor.line_pattern and (rows := [match["cells"] for match in sensor.line_pattern.finditer(text)]):
                    tables = reader.parse_text("\n".join(rows).replace('"', "'") + "\n")
                    yield from ((table, [sensor]) for table in tables if table is not None)
    for sensor, reader in readers:
        reader.report_invalid_rows(f"{sensor.name} line")


def _overlap_tables(tables: Iterable[Any]) -> Iterator[Any]:
    """Prepend to each of `tables` the last row of the previous one, so that no pair of rows is split."""
    previous = None
    for table in tables:
        yield table if table is None or previous is None else pa.concat_tables([previous[-1:], table])
        previous = table


def _extract_series(path: Path, table: Any, sensor: SensorMapping, layout: Layout) -> SensorSeries:
    def get_columns(field: str, rows: _Rows) -> Float64Array:
        return np.stack([get_float_column(table, column)[rows] for column in sensor.fields[field]], axis=-1)

    rows: _Rows = _match_cells(table, *sensor.row_filter) if sensor.row_filter else slice(None)
    time_rows = rows
    if layout.eye_rows:
        column, left, right = layout.eye_rows
        time_rows = np.flatnonzero(_match_cells(table, column, {left})[:-1] & _match_cells(table, column, {right})[1:])
        rows, right_rows = time_rows + (sensor.name == "right_eye"), time_rows + 1
    fields = {field: get_columns(field, rows) for field in sensor.fields}
    if layout.eye_rows and sensor.name == "head" and "position" in fields:
        fields["position"] = (fields["position"] + get_columns("position", right_rows)) / 2
    values = convert_fields(sensor.name, fields, layout.conventions, sensor.rotation_offset)
    if column_name := sensor.validity_column:
        valid_values = sensor.valid_values or _find_true_cells(table, column_name, rows, layout)
        values[~_match_cells(table, column_name, valid_values)[rows]] = np.nan
    return SensorSeries(path, get_float_column(table, layout.time_column)[time_rows].copy(), values)


def _list_cells(table: Any, column: str) -> list[str]:
    return [cell.strip().casefold() for cell in table.column(column).to_pylist()]


def _match_cells(table: Any, column: str, values: Container[str]) -> BoolArray:
    return np.array([cell in values for cell in _list_cells(table, column)], bool)


def _find_true_cells(table: Any, column: str, rows: _Rows, layout: Layout) -> set[str]:
    """Return the distinct true cells in `rows` of `column`. A cell without a truth value raises `ValueError`."""
    flags = {cell: parse_flag(cell) for cell in set(np.array(_list_cells(table, column), object)[rows])}
    if (words := sorted(cell for cell, flag in flags.items() if flag is None)) and not layout.skips_invalid_rows:
        example = f'valid = {{ "{column}" = ["..."] }}'
        raise ValueError(
            f"{column} is {words[0][:40]!r}, which is neither true nor false; list the true words as {example}"
        )
    return {cell for cell, flag in flags.items() if flag}


def _split_chunks(chunks: list[SensorSeries], header_indexes: list[int], layout: Layout) -> list[SensorSeries]:
    """Concatenate one sensor's `chunks` and split them at logger restarts. `chunks` is cleared to free its memory.

    `header_indexes` contains the indexes of the chunks that follow a repeated header.
    """
    path, time = chunks[0].path, np.concatenate([chunk.time for chunk in chunks])
    header_rows = np.cumsum([0, *(len(chunk.time) for chunk in chunks)])[header_indexes].tolist()
    recordings = split_at_restarts(time, layout.conventions.units_per_second, header_rows, layout.time_column)
    values = np.concatenate([chunk.values for chunk in chunks])
    chunks.clear()
    return [SensorSeries(path, time[rows], values[rows]) for rows in recordings]
