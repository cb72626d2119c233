"""Reads and writes recording tables as Parquet, and writes them as CSV. `wearer.importers` reads CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
lazy from pyarrow import csv

from wearer.common.files import write_atomic_file
from wearer.common.text import MAX_TEXT_LENGTH, escape_formula
from wearer.formats.limits import check_parquet_limits
from wearer_models.core.channels import CHANNELS, COLUMN_INDEX
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import BATCH_ROW_COUNT, MAX_TIME_S, MISSING_COUNTER, Samples, expand_columns

TABLE_VERSION = 1
_VERSION_KEY = b"wearer_table_version"
_ROW_GROUP_BYTES = 16_000_000
_COUNTER_COLUMNS = ("seq", "pc_time_ns")
COLUMN_TYPES = {
    "time_s": pa.float64(),
    "marker": pa.string(),
    **dict.fromkeys(_COUNTER_COLUMNS, pa.int64()),
    **dict.fromkeys(CHANNELS, pa.float32()),
}


class InvalidTableError(WearerError):
    """The file is not a recording table, or is truncated or corrupt."""


def get_required_columns(batches: Iterable[Samples]) -> list[str]:
    """Return the columns that contain data in `batches`. Writers need them first, so this takes a separate pass."""
    required = {"time_s"}
    for batch in batches:
        required.update(CHANNELS[index] for index in batch.get_tracked_columns())
        required.update(name for name in _COUNTER_COLUMNS if getattr(batch, name) is not None)
        required.update(["marker"] if batch.markers else [])
    return [name for name in COLUMN_TYPES if name in required]


def read_parquet(path: Path, start_row: int = 0, *, is_external: bool = False) -> Iterator[Samples]:
    """Yield the samples of the Parquet table at `path` from `start_row` on, in batches of at most `BATCH_ROW_COUNT`.

    If `is_external`, the file is not from the archive, and must be within the limits of `wearer.formats.limits`.
    """
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            if int((table.schema_arrow.metadata or {}).get(_VERSION_KEY, TABLE_VERSION)) > TABLE_VERSION:
                raise WearerError(f"{path} was written by a newer Wearer; upgrade to read it")
            column_names = _map_column_names(table.schema_arrow)
            if is_external:
                check_parquet_limits(table, set(column_names.values()), path.stat().st_size)
            ends = np.cumsum([table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)])
            first_group = int(np.searchsorted(ends, start_row, side="right"))
            row = int(ends[first_group - 1]) if first_group else 0
            for group in range(first_group, table.num_row_groups):
                for batch in table.iter_batches(BATCH_ROW_COUNT, [group], [*column_names.values()], use_threads=False):
                    if row + batch.num_rows > start_row:
                        yield decode_batch(batch, column_names, row)[max(start_row - row, 0) :]
                    row += batch.num_rows
        except (pa.ArrowException, OSError, ValueError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = " ".join(str(error).split())
            raise InvalidTableError(f"{path} is not a readable recording table: {cause}") from None
    if not row:
        raise InvalidTableError(f"{path} contains no samples")


def _map_column_names(schema: Any) -> dict[str, str]:
    """Map each key of `COLUMN_TYPES` that `schema` contains to its spelling in `schema`."""
    column_names: dict[str, str] = {}
    for raw_name in schema.names:
        if (name := raw_name.strip().lower()) in column_names:
            raise ValueError(f"it has the column {name} twice")
        if name in COLUMN_TYPES:
            column_names[name] = raw_name
    if "time_s" not in column_names:
        raise ValueError(f"it has no column time_s; it has {', '.join(schema.names[:20]) or 'none'}")
    return column_names


def decode_batch(batch: Any, column_names: Mapping[str, str], first_row: int) -> Samples:
    """Convert the Arrow record `batch` to samples, or raise `ValueError`.

    `column_names` maps canonical names to those in `batch`. `first_row` offsets the row numbers in error messages.
    """

    def cast_column(name: str) -> Any:
        column = batch.column(column_names[name])
        try:
            return column if column.type == COLUMN_TYPES[name] else column.cast(COLUMN_TYPES[name], safe=False)
        except pa.ArrowException:
            raise ValueError(f"the column {name} has the type {column.type}, not {COLUMN_TYPES[name]}") from None

    def read_numbers(name: str, fill_value: float = np.nan) -> NDArray[Any]:
        column = cast_column(name)
        return np.from_dlpack(column.fill_null(fill_value) if column.null_count else column)

    time = read_numbers("time_s")
    if len(rows := np.flatnonzero(~(np.abs(time) <= MAX_TIME_S))):
        cause = "which is not a time in seconds" + "; check the time unit" * bool(np.isfinite(time[rows[0]]))
        raise ValueError(f"time_s in row {first_row + rows[0] + 1} is {time[rows[0]]}, {cause}")
    channels = [name for name in CHANNELS if name in column_names]
    by_channel = np.array([read_numbers(name) for name in channels], np.float32).reshape(len(channels), len(time))
    values = expand_columns(_transpose_matrix(by_channel), [COLUMN_INDEX[name] for name in channels])
    markers = {}
    if "marker" in column_names and (column := cast_column("marker")).null_count < len(column):
        markers = {row: text for row, text in enumerate(column.to_pylist()) if text}
        if any(len(text) > MAX_TEXT_LENGTH for text in markers.values()):
            raise ValueError(f"a marker is longer than {MAX_TEXT_LENGTH} characters")
    counters = (read_numbers(name, MISSING_COUNTER) if name in column_names else None for name in _COUNTER_COLUMNS)
    return Samples(time, values, markers, *counters)


def _transpose_matrix(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a contiguous transpose of `matrix`, copied in blocks of 64 rows that fit in the CPU cache."""
    transposed = np.empty(matrix.shape[::-1], np.float32)
    for start in range(0, len(matrix), 64):
        transposed[:, start : start + 64] = matrix[start : start + 64].T
    return transposed


def write_table(path: Path, batches: Iterable[Samples], columns: Sequence[str]) -> None:
    """Write `columns` of `batches` to `path` atomically. The suffix of `path`, .parquet or .csv, selects the format."""
    write_batches = {".parquet": write_parquet, ".csv": _write_csv}[get_output_suffix(path)]
    with write_atomic_file(path) as file:
        write_batches(file, batches, columns)


def write_parquet(file: BinaryIO, batches: Iterable[Samples], columns: Sequence[str]) -> None:
    """Write `columns` of `batches` to `file` as Parquet with page checksums."""
    schema = _create_schema(columns).with_metadata({_VERSION_KEY: str(TABLE_VERSION)})
    # Consecutive floats share their high bytes; BYTE_STREAM_SPLIT makes those adjacent, so zstd compresses them.
    encodings = {pa.int64(): "DELTA_BINARY_PACKED", pa.string(): "PLAIN"}
    with pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        compression_level=3 if len(columns) < 100 else 1,
        use_dictionary=False,
        column_encoding={name: encodings.get(COLUMN_TYPES[name], "BYTE_STREAM_SPLIT") for name in columns},
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        buffered, buffered_bytes = [], 0
        for batch in batches:
            buffered.append(_encode_batch(batch, schema, batch.markers))
            buffered_bytes += 4 * len(batch) * len(columns)
            if buffered_bytes >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(buffered))
                buffered, buffered_bytes = [], 0
        if buffered:
            writer.write_table(pa.Table.from_batches(buffered))


def _write_csv(file: BinaryIO, batches: Iterable[Samples], columns: Sequence[str]) -> None:
    schema = _create_schema(columns)
    file.write(",".join(columns).encode() + b"\n")
    with csv.CSVWriter(file, schema, write_options=csv.WriteOptions(include_header=False)) as writer:
        for batch in batches:
            markers = {row: escape_formula(marker) for row, marker in batch.markers.items()}
            writer.write_batch(_encode_batch(batch, schema, markers))


def write_columns(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write the numeric `columns` to `path` atomically, in the format that its suffix selects."""
    write = {".parquet": pq.write_table, ".csv": csv.write_csv}[get_output_suffix(path)]
    with write_atomic_file(path) as file:
        write(pa.table(columns), file)


def get_output_suffix(path: Path) -> str:
    """Return ".parquet" or ".csv". Raise `WearerError` if `path` has another suffix."""
    if (suffix := path.suffix.lower()) not in (".parquet", ".csv"):
        raise WearerError(f"unknown output format for {path}: its name must end in .parquet or .csv")
    return suffix


def convert_to_arrow(samples: Samples) -> Any:
    """Return `samples` as an Arrow record batch with the columns of `get_required_columns`."""
    return _encode_batch(samples, _create_schema(get_required_columns([samples])), samples.markers)


def convert_from_arrow(batch: Any) -> Samples:
    """Invert `convert_to_arrow`. Unknown columns are ignored. Raise `ValueError` for an invalid `batch`."""
    return decode_batch(batch, _map_column_names(batch.schema), 0)


def _create_schema(columns: Sequence[str]) -> Any:
    return pa.schema([(name, COLUMN_TYPES[name]) for name in columns])


def _encode_batch(samples: Samples, schema: Any, markers: Mapping[int, str]) -> Any:
    def create_array(name: str, numbers: NDArray[Any], is_valid: NDArray[np.bool_] | None = None) -> Any:
        # pyarrow.array imports pandas if it is installed, which takes longer than most commands.
        validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
        buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
        return pa.Array.from_buffers(COLUMN_TYPES[name], len(samples), buffers)

    channels = [name for name in schema.names if name in COLUMN_INDEX]
    by_channel = _transpose_matrix(samples.select_columns([COLUMN_INDEX[name] for name in channels]))
    arrays = {name: create_array(name, numbers) for name, numbers in zip(channels, by_channel, strict=True)}
    arrays["time_s"] = create_array("time_s", samples.time)
    for name in _COUNTER_COLUMNS:
        counter = np.full(len(samples), MISSING_COUNTER) if getattr(samples, name) is None else getattr(samples, name)
        arrays[name] = create_array(name, counter, counter != MISSING_COUNTER)
    texts = [markers.get(row) for row in range(len(samples))] if markers else None
    arrays["marker"] = pa.array(texts, pa.string()) if texts else pa.nulls(len(samples), pa.string())
    return pa.RecordBatch.from_arrays([arrays[name] for name in schema.names], schema=schema)
