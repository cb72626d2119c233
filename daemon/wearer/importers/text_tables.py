"""Reads small, hand-written CSV files whose cells are all text, such as manifests."""

import csv
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from wearer.importers.header import open_text, read_header_candidates
from wearer_models.core.errors import WearerError

type Cells = dict[str, str]


def read_text_table(
    path: Path, description: str, required: Sequence[str], optional: Sequence[str], on_row: Callable[[Cells], None]
) -> None:
    """Call `on_row` with the non-empty cells of each row of `path`, by column name.

    A `WearerError` from `on_row` is prefixed with the path and line number. `description`, such as "a manifest", names
    the file type in the error for missing `required` columns.
    """
    headers = list(read_header_candidates(path))
    header = next((header for header in headers if all(name in header for name in required)), None)
    if header is None:
        actual = ", ".join(max((header.raw_names for header in headers), key=len, default=("none",))[:30])
        expected = " and ".join(required)
        raise WearerError(f"{path} is not {description}: it needs the columns {expected}, and has {actual}")
    indexes = {name: header.get_column_index(name, path) for name in (*required, *optional) if name in header}
    with open_text(path) as file:
        lines = islice(file, header.line_number, None)
        reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        line_number = header.line_number + 1
        try:
            for row in reader:
                if "".join(row[len(header.raw_names) :]).strip():
                    raise WearerError("there are more cells than columns; quote text that contains the delimiter")
                if "".join(row).strip() and row != ["```"]:
                    on_row(_select_cells(row, indexes, required))
                line_number = header.line_number + reader.line_num + 1
        except (WearerError, csv.Error) as error:
            raise WearerError(f"{path}, line {line_number}: {error}") from None


def _select_cells(row: list[str], indexes: dict[str, int], required: Sequence[str]) -> Cells:
    cells = {name: cell for name, index in indexes.items() if index < len(row) and (cell := row[index].strip())}
    if missing := [name for name in required if name not in cells]:
        raise WearerError(f"the {missing[0]} is empty")
    if any("\N{REPLACEMENT CHARACTER}" in cell or "\0" in cell for cell in cells.values()):
        raise WearerError("this is not UTF-8 text; save the file as CSV in UTF-8")
    return cells
