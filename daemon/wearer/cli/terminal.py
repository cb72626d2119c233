"""Terminal output and prompts. Unprintable characters in all text are escaped."""

import json
import sqlite3
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import cast

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import track

from wearer.common.home import Home
from wearer.common.text import escape_unprintable, format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.formats.records import Label
lazy from wearer.services.detection import Detection
lazy from wearer.storage.archive import Archive

_PROGRESS_INTERVAL_S = 10


def print_result(text: str) -> None:
    """Print a line to standard output."""
    print(escape_unprintable(text), flush=True)


def print_json(value: object) -> None:
    """Print `value` to standard output as one line of JSON."""
    print(json.dumps(value))


def print_diagnostic(text: str) -> None:
    """Print a line to standard error."""
    print(escape_unprintable(text), file=sys.stderr, flush=True)


def print_error(error: Exception) -> None:
    """Print the cause of `error` to standard error, in one line."""
    if isinstance(error, OSError) and error.filename:
        print_diagnostic(f"wearer: {error.filename}: {error.strerror}")
    else:
        print_diagnostic(f"wearer: {'the catalogue cannot be used: ' * isinstance(error, sqlite3.Error)}{error}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, with "-" for None. Cells are never truncated or wrapped, so that ids can be copied."""
    lines = [[escape_unprintable("-" if cell is None else cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_get_display_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - _get_display_width(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def format_interval(segment: Label | Detection) -> str:
    """Return the start and stop times of `segment`, like "1:15-2:30"."""
    return f"{format_duration(segment.start_s)}-{format_duration(segment.stop_s)}"


def format_labels(labels: Iterable[Label]) -> str:
    """Return the name and interval of each of `labels`, separated by commas."""
    return ", ".join(f"{label.person.name} {format_interval(label)}" for label in labels)


def prompt_text(question: str, alternative_option: str) -> str:
    """Return a line from standard input. At end of file, raise an error that recommends `alternative_option`."""
    print(escape_unprintable(question), end=" ", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        print_diagnostic("")
        raise WearerError(f"there was no answer, so nothing was changed; pass {alternative_option}")
    return answer.strip()


def prompt_confirmation(question: str) -> bool:
    """Return whether the user answers `question` with yes."""
    return prompt_text(f"{question} [y/N]", "--yes to go ahead without being asked").lower() in ("y", "yes")


def open_archive(home: Home | None = None) -> Archive:
    """Open the archive of `home` (default: WEARER_HOME), with warnings printed to standard error."""
    return Archive(home or Home(), print_diagnostic)


class TerminalProgress:
    """The `ProgressReporter` that writes to standard error."""

    def report_message(self, message: str) -> None:
        print_diagnostic(message)

    def track_items[T](self, items: Iterable[T], description: str, item_count: int | None = None) -> Iterator[T]:
        """Yield `items`, with a bar on a terminal, otherwise a line every `_PROGRESS_INTERVAL_S` and at the end."""
        item_count = len(cast(Sized, items)) if item_count is None else item_count
        if sys.stderr.isatty():
            yield from track(items, escape(description), item_count, console=Console(stderr=True), transient=True)
            return
        start_time = report_time = time.monotonic()
        for done_count, item in enumerate(items, 1):
            yield item
            if done_count == item_count:
                print_diagnostic(f"{description}: {done_count} of {item_count}")
            elif time.monotonic() - report_time >= _PROGRESS_INTERVAL_S:
                report_time = time.monotonic()
                remaining = format_duration((report_time - start_time) * (item_count - done_count) / done_count)
                print_diagnostic(f"{description}: {done_count} of {item_count}, about {remaining} left")
