"""Rewrites cells that contain vectors or clock times as plain numbers, so that Arrow can parse their rows."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

NULL_VALUES = ("", "NA", "N/A", "n/a", "null", "NULL", "None", "NaN", "nan")

_QUOTED = r' *+"(?:[^"]++|"")*+" *+'
_BRACKETED = r" *+\w{0,20}+(?:\([^()\n]*+\)|\[[^\[\]\n]*+\]|\{[^{}\n]*+\}|<[^<>\n]*+>)"
_ENCLOSED_VECTOR = re.compile(r"\w{0,20}[(\[{<](.*)[)\]}>]")
_LABEL = re.compile(r"""["']*+\b([A-Za-z]{1,5})["']*+ *+[=:] *+""")
_LABEL_ORDERS = ("xyz", "xyzw", "rpy")
"""The component orders of labelled vectors. Unreal's rotators are roll, pitch and yaw about its x, y and z."""
_NUMBER = re.compile(r"[-+]?(?:[\d.]++(?:,\d++)?(?:e[-+]?\d++)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}(?:[,\s]\d{3})+(?:[.,]\d+)?")
_CLOCK_TIME = (
    r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[-T_ ] ?)?"
    r"(?:(?P<hours>\d\d?)(?P<separator>[-:.])(?P<minutes>[0-5]\d)(?P=separator)|(?P<bare_minutes>\d\d?):)"
    r"(?P<seconds>[0-5]\d|60)(?:(?:[.,]|[-:](?=\d{3}))(?P<fraction>\d{1,9}))?"
    r"(?: ?(?P<period>[AP])M)?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?"
)
_DAY_NS = 86_400 * 10**9


def _create_cell_pattern(delimiter: str, may_be_vector: bool = False) -> str:
    plain = rf"[^{re.escape(delimiter)}\n]*+"
    return rf"(?>{_QUOTED}|{_BRACKETED}{plain}|{plain})" if may_be_vector else rf"(?>{_QUOTED}|{plain})"


def split_vector_row(row: str, delimiter: str) -> list[str]:
    """Split `row` at each `delimiter` that is outside quotes and brackets."""
    return re.findall(rf"{re.escape(delimiter)}({_create_cell_pattern(delimiter, True)})", delimiter + row.rstrip("\n"))


def parse_vector(cell: str) -> list[str]:
    """Return the components of the vector in `cell`, or an empty list if it is not a vector.

    >>> parse_vector("(1, 2.5, 3)"), parse_vector("P=1 Y=2 R=3"), parse_vector("1,234,567")
    (['1', '2.5', '3'], ['3', '1', '2'], [])
    """
    text = cell.strip('" ')
    if enclosed := _ENCLOSED_VECTOR.fullmatch(text):
        text = enclosed[1]
    elif _GROUPED_DIGITS.fullmatch(text):
        return []
    _, *labelled = _LABEL.split(text)
    if labelled:
        pairs = zip(labelled[::2], labelled[1::2], strict=True)
        values = {label[0].lower(): value.strip(",; ") for label, value in pairs}
        components = next(([values[key] for key in order] for order in _LABEL_ORDERS if set(order) == set(values)), [])
    else:
        # A comma that is not followed by a space is a decimal mark if other separators exist.
        components = re.split(r"[,;|]?+\s++|[;|]", text.strip())
        components = components if len(components) > 1 else components[0].split(",")
    components = [component.strip('"') for component in components]
    return components if len(components) >= 3 and all(map(_NUMBER.fullmatch, components)) else []


def flatten_vectors(text: str, delimiter: str, sizes: tuple[int, ...]) -> str:
    """Return the rows in `text` with one cell per vector component. `sizes` is 0 for a column without vectors."""

    def flatten_row(match: re.Match[str]) -> str:
        cells = []
        for cell, size in zip(match.groups(), sizes, strict=True):
            if not size:
                cells.append(cell)
            elif len(components := parse_vector(cell)) == size:
                cells += [f'"{item}"' if delimiter in item else item for item in components]
            elif cell.strip('" ') in NULL_VALUES:
                cells += [""] * size
            else:
                return match[0]
        return delimiter.join(cells)

    return _compile_row_pattern(delimiter, sizes).sub(flatten_row, text)


@lru_cache(16)
def _compile_row_pattern(delimiter: str, sizes: Sequence[int]) -> re.Pattern[str]:
    cells = (f"({_create_cell_pattern(delimiter, size > 0)})" for size in sizes)
    return re.compile("^" + re.escape(delimiter).join(cells), re.MULTILINE)


class ClockConverter:
    """Replaces the clock times in one column with the time since the first midnight, in the logger's time unit.

    Dates are ignored, since the order of day and month is ambiguous. A step back of over 12 hours starts a new day.
    """

    def __init__(self, delimiter: str, column_index: int, units_per_second: float) -> None:
        escaped = re.escape(delimiter)
        prefix = f"(?:{_create_cell_pattern(delimiter)}{escaped}){{{column_index}}}"
        # An unquoted comma separates cells if it is the delimiter.
        clock_time = _CLOCK_TIME.replace("[.,]", r"(?:\.|(?(quote),|(?!)))") if delimiter == "," else _CLOCK_TIME
        cell = rf' *+(?P<quote>")?{clock_time}(?(quote)") *(?={escaped}|$)'
        self._pattern = re.compile(f"^(?P<prefix>{prefix}){cell}", re.MULTILINE | re.ASCII | re.IGNORECASE)
        self._exponent = round(math.log10(units_per_second)) - 9
        self._previous_ns: int | None = None

    def convert_rows(self, text: str) -> str:
        """Return the rows in `text`, converted if this or an earlier call found a clock time in the first rows."""
        if self._previous_ns is None and not any(map(self._is_clock_row, text[:100_000].split("\n", 5)[:5])):
            return text
        return self._pattern.sub(self._convert_match, text)

    def _is_clock_row(self, row: str) -> bool:
        # Without a date or a colon, 12.34.56 may be a number with thousands separators.
        match = self._pattern.match(row)
        return match is not None and not {"-", ":"}.isdisjoint(row[match.end("prefix") : match.end()])

    def _convert_match(self, match: re.Match[str]) -> str:
        hours = int(match["hours"] or 0)
        if match["period"]:
            hours = hours % 12 + 12 * (match["period"] in "Pp")
        seconds = hours * 3600 + int(match["minutes"] or match["bare_minutes"]) * 60 + int(match["seconds"])
        time_ns = seconds * 10**9 + int((match["fraction"] or "").ljust(9, "0"))
        time_ns += max(0, ((self._previous_ns or 0) - time_ns + _DAY_NS // 2) // _DAY_NS) * _DAY_NS
        self._previous_ns = time_ns
        return f"{match['prefix']}{time_ns}e{self._exponent}"
