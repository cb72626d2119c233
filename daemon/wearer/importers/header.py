"""Reads delimited text files, and finds the candidates for their header line."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TextIO

from wearer.importers.cells import NULL_VALUES, flatten_vectors, parse_vector, split_vector_row
from wearer_models.core.errors import WearerError

MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 10_000
MAX_TITLE_LINES = 50

_DELIMITERS = ",;\t|"
_RARE_DELIMITERS = " :~^"
"""These also occur in titles, so they delimit a header only if the first data row has as many cells."""
_MAX_PREVIEW_LENGTH = 2_000_000
_CHUNK_LENGTH = 2_000_000
_NUMBER_PREFIX = re.compile(r"(?:[(\[<]|[A-Z]=)?[-+]?\d")
_PLAIN_TUPLE = re.compile(r" *\([-+\d]")


@lru_cache(4096)
def normalize_column(name: str) -> str:
    """Return the column `name` in lower case, without whitespace and punctuation.

    >>> normalize_column("Head Pos.X") == normalize_column("head_pos_x")
    True
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def expand_tuple_column(name: str, size: int) -> list[str]:
    """Return one name per component of the tuple column `name`. `size` distinguishes Euler angles from quaternions."""
    return [f"{name}[{number} of {size}]" for number in range(1, size + 1)]


def open_text(path: Path) -> TextIO:
    """Open `path` as UTF-8. Invalid bytes become U+FFFD, which is an error only in a cell that is used."""
    return path.open(encoding="utf-8-sig", errors="replace")


def read_line(file: TextIO) -> str:
    """Read one line of `file`, or raise `WearerError` if it reaches `MAX_LINE_LENGTH` characters."""
    line = file.readline(MAX_LINE_LENGTH)
    if len(line) == MAX_LINE_LENGTH:
        raise WearerError(f"{file.name} has a line of more than {MAX_LINE_LENGTH:,} characters, so it is not a table")
    return line


def read_chunks(file: TextIO) -> Iterator[str]:
    """Yield the remaining text of `file` in chunks that end at a row boundary."""
    while text := file.read(_CHUNK_LENGTH):
        lines = [text, read_line(file)]
        quote_count = sum(line.count('"') for line in lines)
        # A quoted cell may span lines. The limit stops an unmatched quote from consuming the whole file.
        while quote_count % 2 and len(lines) < 100:
            lines.append(read_line(file))
            quote_count += lines[-1].count('"')
        yield "".join(lines)


def _split_cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _count_cells(cells: Sequence[str]) -> int:
    """Return the length of `cells` without trailing empty cells."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


@dataclass(frozen=True)
class Header:
    """A header line. `name in header` ignores case and punctuation."""

    line_number: int
    delimiter: str
    raw_names: tuple[str, ...]
    names: tuple[str, ...]
    """`raw_names`, with tuple columns expanded to one name per component."""
    preceding_data_line: int | None = None
    """The number of the first numeric row above the header, where only titles are allowed."""
    tuple_sizes: tuple[int, ...] = ()
    """The component count of each of `raw_names`, or 0 if it has no tuples. Empty if none has."""

    @cached_property
    def column_indexes(self) -> dict[str, list[int]]:
        """The indexes in `names`, by normalized name."""
        indexes: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indexes.setdefault(normalize_column(name), []).append(index)
        return indexes

    def __contains__(self, name: str) -> bool:
        return normalize_column(name) in self.column_indexes

    def get_column_index(self, name: str, path: Path) -> int:
        """Return the index of the column `name`. If it is not unique, raise a `WearerError` that names `path`."""
        index, *duplicates = self.column_indexes[normalize_column(name)]
        if duplicates:
            raise WearerError(f"{path}, line {self.line_number}: two columns are named {name}; rename or remove one")
        return index

    def normalize_rows(self, text: str) -> str:
        """Return the rows in `text` with one cell per tuple component, and one delimiter between cells."""
        if self.delimiter == " ":
            text = _collapse_spaces(text)
        if not self.tuple_sizes:
            return text
        row_count, sizes = text.count("\n"), [size for size in self.tuple_sizes if size]
        # If every tuple has Unity's syntax, replacing its punctuation is many times faster than parsing it.
        if '"' not in text and text.count("(") == text.count(")") == row_count * len(sizes):
            cells = split_vector_row(text.partition("\n")[0], self.delimiter)
            is_plain = sum(bool(_PLAIN_TUPLE.match(cell)) for cell in cells) == len(sizes)
            if is_plain and text.count(", ") == row_count * (sum(sizes) - len(sizes)):
                return text.replace("(", "").replace(")", "").replace(", ", self.delimiter)
        return flatten_vectors(text, self.delimiter, self.tuple_sizes)


def _collapse_spaces(text: str) -> str:
    return re.sub(r"(?m)^ ++| (?= |$)", "", text)


def read_header_candidates(path: Path) -> Iterator[Header]:
    """Yield each non-numeric line at the start of `path` as a header, once per delimiter that it contains."""
    with open_text(path) as file:
        numbered_lines = islice(enumerate(iter(lambda: read_line(file), ""), 1), MAX_TITLE_LINES + 2)
        lines = [(number, line) for number, line in numbered_lines if line.strip(_DELIMITERS + '" \n')]
    if not lines:
        raise WearerError(f"{path} is empty")
    if "\0" in lines[0][1]:
        raise WearerError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    first_data_line = None
    for index, (number, line) in enumerate(lines):
        for delimiter in sorted((d for d in _DELIMITERS if d in line), key=line.count, reverse=True) or [","]:
            if line.count(delimiter) >= MAX_COLUMNS:
                raise WearerError(f"{path}, line {number}: there are more than {MAX_COLUMNS:,} columns")
            cells = _split_cells(line, delimiter)
            if 3 < _count_cells(cells) < 2 * sum(bool(_NUMBER_PREFIX.match(cell)) for cell in cells):
                first_data_line = first_data_line or number
            elif any(cells):
                row = next((row for _, row in lines[index + 1 :] if _has_numbers(row, delimiter)), "")
                yield from _create_headers(path, Header(number, delimiter, (*cells,), (), first_data_line), row)
        if set(_DELIMITERS).isdisjoint(line) and not _has_numbers(line, " ") and index + 1 < len(lines):
            row = _collapse_spaces(lines[index + 1][1])
            for delimiter in _RARE_DELIMITERS:
                cells = _split_cells(line.lstrip("#%/ ").rstrip(), delimiter)
                if 3 <= len(cells) == len(split_vector_row(row, delimiter)) < MAX_COLUMNS:
                    header = Header(number, delimiter, (*cells,), (), first_data_line)
                    yield from _create_headers(path, header, row) if _has_numbers(row, delimiter) else ()


def _has_numbers(line: str, delimiter: str) -> bool:
    return any(_NUMBER_PREFIX.match(cell.lstrip('" ')) for cell in line.split(delimiter, 20))


def _create_headers(path: Path, header: Header, row: str) -> Iterator[Header]:
    """Yield `header` with each interpretation of its `raw_names` that the first data `row` allows."""
    names, cells = header.raw_names, _split_cells(row, header.delimiter)
    vector_cells = split_vector_row(row, header.delimiter)
    sizes = [len(parse_vector(cell)) for cell in vector_cells[: len(names)]]
    # Tuples in single cells can remain text for a layout that does not read them.
    if not any(sizes) or len(cells) == len(vector_cells):
        # A trailing delimiter in the header starts a column only if the row has a value there.
        raw_names = names[: max(_count_cells(names), _count_cells(cells) * (len(cells) == len(names)))]
        yield replace(header, raw_names=raw_names, names=raw_names)
    raw_names = names[: _count_cells(names)]
    sizes = (sizes + [0] * len(raw_names))[: len(raw_names)]
    if row and not any(map(_NUMBER_PREFIX.match, raw_names)):
        null_indexes = set(range(len(raw_names))) - _find_filled_cells(vector_cells).keys()
        for index, size in _find_later_sizes(path, header, len(raw_names), null_indexes):
            sizes[index] = size
    if len(names) > 1 and 0 < sum(sizes) <= MAX_COLUMNS:
        pairs = zip(raw_names, sizes, strict=True)
        expanded = tuple(column for name, size in pairs for column in expand_tuple_column(name, size) or [name])
        yield replace(header, raw_names=raw_names, names=expanded, tuple_sizes=tuple(sizes))


def _find_filled_cells(cells: list[str]) -> dict[int, str]:
    return {index: cell for index, cell in enumerate(cells) if cell.strip('" ') not in NULL_VALUES}


def _find_later_sizes(path: Path, header: Header, width: int, indexes: set[int]) -> Iterator[tuple[int, int]]:
    """Yield each of the column `indexes` with the tuple size of its first value in a row of at least `width` cells."""
    with open_text(path) as file:
        for row in file.read(_MAX_PREVIEW_LENGTH if indexes else 0).split("\n")[header.line_number : -1]:
            if indexes and len(cells := split_vector_row(row, header.delimiter)) >= width:
                filled = _find_filled_cells(cells)
                yield from ((index, len(parse_vector(filled[index]))) for index in indexes & filled.keys())
                indexes = indexes - filled.keys()
