"""The interface through which library code reports progress and warnings without printing."""

from collections.abc import Callable, Iterable
from typing import Protocol
lazy import logging

from wearer.common.text import escape_unprintable

type MessageCallback = Callable[[str], None]


def log_warning(message: str) -> None:
    """Log `message` to the logger `wearer`, which writes to stderr unless the program configures logging."""
    logging.getLogger("wearer").warning(escape_unprintable(message))


class ProgressReporter(Protocol):
    def track_items[T](self, items: Iterable[T], description: str, item_count: int | None = None) -> Iterable[T]:
        """Yield `items`, and report how many of `item_count` (by default `len(items)`) have been consumed."""

    def report_message(self, message: str) -> None:
        """Report one line of diagnostics."""


class SilentProgress:
    """A `ProgressReporter` that ignores progress and logs messages as warnings."""

    report_message = staticmethod(log_warning)

    def track_items[T](self, items: Iterable[T], description: str, item_count: int | None = None) -> Iterable[T]:
        return items


SILENT_PROGRESS = SilentProgress()
