"""Parses delimited text into typed Arrow columns.

The fast path parses a chunk with one Arrow call. If that fails, the chunk is subdivided and the failing part is parsed
row by row, which normalizes harmless irregularities and reports the line number of an invalid row.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from wearer.common.progress import MessageCallback
from wearer.importers.cells import NULL_VALUES, ClockConverter
from wearer.importers.header import Header, normalize_column, open_text, read_chunks, read_line
from wearer_models.core.errors import WearerError

_LOG_LINE_LENGTHS = range(900, 1024)
"""The length of a row that Android's log has cut at 1,023 characters, which include a prefix."""
_FLOAT = re.compile(r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf|infinity|nan)", re.I | re.A)
_INTEGER = re.compile(r"-?[0-9]{1,19}")
_STRING, _INT64 = pa.string(), pa.int64()
_SWAP_DECIMAL_MARKS = str.maketrans(",.", ".,")


def get_float_column(table: Any, name: str) -> NDArray[Any]:
    """Return the float column `name` of the Arrow `table`, with NaN for nulls."""
    column = table.column(name).combine_chunks()
    # Arrow's `to_numpy` imports pandas if it is installed, which takes longer than reading most files.
    validity, data = column.buffers()
    values = np.frombuffer(data, f"f{column.type.byte_width}", len(column), column.offset * column.type.byte_width)
    if not column.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[column.offset :][: len(column)]
    return np.where(is_valid, values, np.nan)


@dataclass(frozen=True)
class RowSchema:
    """The columns to parse, and the error policy."""

    types: Mapping[str, Any]
    """Arrow types by column name."""
    time_column: str
    """Required in every row, with an absolute value of at most `max_time`."""
    max_time: float
    is_lenient: bool = False
    """If true, invalid rows are counted and skipped instead of raising an error."""
    strip_pattern: re.Pattern[str] | None = None
    """Text to remove from numeric cells."""
    allows_truncation: bool = False
    """If true, an incomplete last line is skipped with a warning."""
    units_per_second: float | None = None
    """If set, `time_column` may contain clock times, which are converted to this unit."""


class RowReader:
    """Parses the rows of the file at `path` in chunks. `on_message` receives warnings about skipped rows."""

    def __init__(self, path: Path, header: Header, schema: RowSchema, on_message: MessageCallback) -> None:
        if data_line := header.preceding_data_line:
            raise WearerError(f"{path}, line {data_line}: there is data above the header in line {header.line_number}")
        self._path, self._header, self._schema, self._on_message = path, header, schema, on_message
        self._column_indexes = {name: header.get_column_index(name, path) for name in schema.types}
        self._columns = list(schema.types.items())
        self._header_keys = [normalize_column(name) for name in header.raw_names]
        self._decimal_marks = ".,"
        self._line_number = header.line_number
        self._valid_count = self._invalid_count = self._cut_count = 0
        self._first_error = ""
        time_index, units = self._column_indexes[schema.time_column], schema.units_per_second
        self._clock_converter = ClockConverter(header.delimiter, time_index, units) if units else None

    def read_tables(self) -> Iterator[Any]:
        """Yield the whole file as Arrow tables, and None for each repeated header."""
        with open_text(self._path) as file:
            for _ in range(self._header.line_number):
                read_line(file)
            for text in read_chunks(file):
                yield from self.parse_text(text)
        if self._invalid_count > self._valid_count:
            raise WearerError(f"{self._first_error}; most rows are invalid")
        self.report_invalid_rows()

    def parse_text(self, text: str) -> list[Any]:
        """Return the complete rows in `text` as Arrow tables, with None for each repeated header."""
        tables: list[Any] = []
        text = self._header.normalize_rows(text)
        parsed = self._parse_recursively(self._clock_converter.convert_rows(text) if self._clock_converter else text)
        for is_header, group in groupby(parsed, lambda table: table is None):
            tables.append(None if is_header else pa.concat_tables(group))
            self._valid_count += 0 if is_header else len(tables[-1])
        return tables

    def report_invalid_rows(self, unit: str = "row") -> None:
        """If rows were skipped, pass the first error and their count, in `unit`, to `on_message`."""
        if count := self._invalid_count:
            self._on_message(f"{self._first_error}; skipped {count} invalid {unit}{'s' * (count > 1)}")
        if count := self._cut_count:
            cause = "that the logger cut at 1,023 characters; lines of hand joints are always longer than that"
            self._on_message(f"{self._path}: skipped {count} {unit}{'s' * (count > 1)} {cause}")

    def _parse_recursively(self, text: str) -> Iterator[Any]:
        line_count = text.count("\n") + (not text.endswith("\n"))
        if (table := self._parse_chunk(text, line_count)) is not None:
            yield table
        elif len(chunks := _split_chunk(text)) > 1:
            # Irregular rows are rare, so most of the smaller chunks take the fast path.
            for chunk in chunks:
                yield from self._parse_recursively(chunk)
            return
        else:
            yield from self._parse_rows(text)
        self._line_number += line_count

    def _parse_chunk(self, text: str, line_count: int) -> Any:
        """Parse `text` with Arrow, or return None if it contains an irregular row."""
        header, schema = self._header, self._schema
        width = text.lstrip("\n").partition("\n")[0].count(header.delimiter) + 1
        trailing_types = {f"\0{index}": pa.null() for index in range(len(header.names), width)}
        if len(trailing_types) > 100:
            return None
        names = [f"\0{index}" for index in range(len(header.names))] + list(trailing_types)
        for name, index in self._column_indexes.items():
            names[index] = name
        for mark in self._decimal_marks:
            try:
                table = _parse_csv(text, names, {**schema.types, **trailing_types}, header.delimiter, mark)
            except pa.ArrowInvalid:
                continue
            # After an unclosed quote, Arrow silently reads the remaining rows as one cell.
            is_complete = len(table) and ('"' not in text or (len(table) == line_count and text.count('"') % 2 == 0))
            if is_complete and (np.abs(get_float_column(table, schema.time_column)) <= schema.max_time).all():
                self._decimal_marks = mark if mark in text else self._decimal_marks
                return table.select(list(schema.types))
        return None

    def _parse_rows(self, text: str) -> list[Any]:
        """Normalize each row of `text`, then parse the valid ones with Arrow."""
        rows = list(self._split_rows(text))
        if len(self._decimal_marks) > 1:
            indexes = [index for index, (_, column_type) in enumerate(self._columns) if column_type != _STRING]
            numeric_text = "".join(cells[index] for _, cells in rows if cells for index in indexes)
            mark = max(".,", key=numeric_text.count)
            self._decimal_marks = mark if mark in numeric_text else ".,"

        buffer = io.StringIO()
        writer, tables = csv.writer(buffer, quoting=csv.QUOTE_ALL, lineterminator="\n"), []
        for line_number, cells in [*rows, (0, None)]:
            if cells is None:
                if buffer.tell():
                    tables.append(_parse_csv(buffer.getvalue(), list(self._schema.types), self._schema.types))
                    buffer.truncate(buffer.seek(0))
                tables.append(None)
                continue
            try:
                writer.writerow(list(map(self._normalize_cell, cells, self._columns, strict=True)))
            except ValueError as error:
                self._reject_row(line_number, str(error))
        return tables[:-1]

    def _split_rows(self, text: str) -> Iterator[tuple[int, list[str] | None]]:
        """Yield the line number and the schema's cells of each row in `text`. A repeated header has the cells None."""
        reader = csv.reader(io.StringIO(text), delimiter=self._header.delimiter, skipinitialspace=True, strict=True)
        width, indexes = len(self._header.names), list(self._column_indexes.values())
        unterminated_line = self._line_number + text.count("\n") + 1 if self._schema.allows_truncation else None
        while True:
            line_number = self._line_number + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                self._reject_row(line_number, f"a quote is misplaced or unclosed, or a cell is too long ({error})")
                continue
            if not "".join(cells).strip() or (len(cells) < width and cells[0].startswith(("#", "```"))):
                continue
            if all(normalize_column(cell) == key for cell, key in zip([*cells, ""], self._header_keys, strict=False)):
                yield line_number, None
            elif len(cells) < width and line_number == unterminated_line:
                self._on_message(f"{self._path}, line {line_number}: skipped the last line, which is truncated")
            elif len(cells) < width and self._schema.is_lenient and len(",".join(cells)) in _LOG_LINE_LENGTHS:
                self._cut_count += 1
            elif len(cells) < width or "".join(cells[width:]).strip():
                hint = "; if commas are also its decimal marks, save it with semicolons" * (len(cells) > 1.5 * width)
                self._reject_row(line_number, f"the row has {len(cells)} cells where {width} are expected{hint}")
            else:
                yield line_number, [cells[index].strip() for index in indexes]

    def _normalize_cell(self, cell: str, column: tuple[str, Any]) -> str:
        """Return `cell` in the syntax that Arrow parses for `column`, a name and a type, or raise `ValueError`."""
        name, column_type = column
        if column_type == _STRING:
            return cell
        number = self._schema.strip_pattern.sub("", cell).strip() if self._schema.strip_pattern else cell
        number = number.replace("\N{MINUS SIGN}", "-")
        if self._decimal_marks == ",":
            number = number.translate(_SWAP_DECIMAL_MARKS)
        if number in NULL_VALUES:
            number = ""
        elif column_type == _INT64:
            number = number.removesuffix(".0")
            if not (_INTEGER.fullmatch(number) and abs(int(number)) < 2**63):
                raise ValueError(f"{name} is {cell[:40]!r}, which is not a 64-bit integer")
        elif not _FLOAT.fullmatch(number):
            raise ValueError(f"{name} is {cell[:40]!r}, which is not a number like -1234{self._decimal_marks[0]}5")
        if name == self._schema.time_column and not abs(float(number or "nan")) <= self._schema.max_time:
            raise ValueError(
                f"{name} is {cell[:40]!r}, which is not a timestamp" + "; check the time unit" * bool(number)
            )
        return number

    def _reject_row(self, line_number: int, cause: str) -> None:
        message = f"{self._path}, line {line_number}: {cause}" if self._header.line_number else f"{self._path}: {cause}"
        if not self._schema.is_lenient:
            raise WearerError(message)
        self._invalid_count += 1
        self._first_error = self._first_error or message


def _split_chunk(text: str) -> list[str]:
    """Split `text` into about 8 chunks at row boundaries. Below 8,000 characters, parsing row by row is faster."""
    if len(text) < 8000:
        return [text]
    chunks, start, quote_count, stop = [], 0, 0, 0
    while (boundary := text.find("\n", stop + len(text) // 8) + 1) and boundary < len(text):
        quote_count, stop = quote_count + text.count('"', stop, boundary), boundary
        if quote_count % 2 == 0:
            chunks.append(text[start:boundary])
            start = boundary
    return [*chunks, text[start:]]


def _parse_csv(text: str, names: list[str], types: Mapping[str, Any], delimiter: str = ",", mark: str = ".") -> Any:
    data = text.encode()
    return pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 16),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=NULL_VALUES, decimal_point=mark
        ),
    )
