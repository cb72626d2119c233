"""Limits on the decompressed size of files from outside the archive. They are checked before memory is allocated."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa

from wearer.common.text import MAX_TEXT_LENGTH, format_size
from wearer_models.core.samples import BATCH_ROW_COUNT

MAX_COMPRESSION_RATIO = 100
EXEMPT_BYTE_COUNT = 64_000_000
"""Data up to this decompressed size is exempt from `MAX_COMPRESSION_RATIO`."""
EXEMPT_ROW_COUNT = 1_000_000
"""A table with more rows must occupy at least one byte per row."""

_TEXT_BATCH_BYTES = 16_000_000
_EXPANDING_ENCODINGS = frozenset(("PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"))


def check_decompressed_size(byte_count: int, stored_byte_count: int) -> None:
    """Raise `ValueError` if `stored_byte_count` bytes would decompress to an excessive `byte_count`."""
    if byte_count > max(EXEMPT_BYTE_COUNT, MAX_COMPRESSION_RATIO * stored_byte_count):
        raise ValueError(
            f"its {stored_byte_count:,} bytes decompress to {format_size(byte_count)}; the limit is "
            f"{format_size(EXEMPT_BYTE_COUNT)} or {MAX_COMPRESSION_RATIO} times the stored size"
        )


def check_parquet_limits(table: Any, column_names: Collection[str], file_size: int) -> None:
    """Raise `ValueError` if reading `column_names` of the `ParquetFile` `table` would exceed a limit."""
    groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    if (row_count := sum(group.num_rows for group in groups)) > max(EXEMPT_ROW_COUNT, file_size):
        raise ValueError(
            f"it has {row_count:,} rows in {file_size:,} bytes; the limit is {EXEMPT_ROW_COUNT:,} rows or one per byte"
        )
    check_decompressed_size(max((group.total_byte_size for group in groups), default=0), file_size)
    for field in table.schema_arrow:
        if field.name in column_names and pa.types.is_nested(field.type):
            raise ValueError(f"the column {field.name} has the nested type {field.type}")
    for column_index, column in enumerate(table.schema):
        if column.path in column_names and column.physical_type.endswith("BYTE_ARRAY"):
            for group_index, group in enumerate(groups):
                _check_text_lengths(table, group_index, group.column(column_index))


def _check_text_lengths(table: Any, group_index: int, chunk: Any) -> None:
    """Check the cells of the text column `chunk` if rows can share bytes, which would multiply them in a full batch."""
    # No cell is longer than its column chunk.
    batch_size = max(1, _TEXT_BATCH_BYTES // max(1, chunk.total_uncompressed_size))
    if batch_size >= BATCH_ROW_COUNT or _EXPANDING_ENCODINGS.isdisjoint(chunk.encodings):
        return
    for batch in table.iter_batches(batch_size, [group_index], [chunk.path_in_schema], use_threads=False):
        cells = batch.column(0).unique().to_pylist()
        if any(isinstance(cell, str | bytes) and len(cell) > MAX_TEXT_LENGTH for cell in cells):
            raise ValueError(f"a {chunk.path_in_schema} is longer than {MAX_TEXT_LENGTH} characters")
