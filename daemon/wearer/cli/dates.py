"""Parses the dates of command-line options."""

from datetime import datetime, timedelta

from wearer_models.core.errors import WearerError


def parse_datetime(text: str | None, end_of_day: bool = False) -> datetime | None:
    """Parse ISO 8601 `text`, by default in local time. With `end_of_day`, a bare date means the following midnight."""
    if text is None:
        return None
    try:
        offset = timedelta(days=end_of_day and len(text) <= len("2026-03-14"))
        return (datetime.fromisoformat(text) + offset).astimezone()
    except ValueError, OverflowError, OSError:
        raise WearerError(f"{text!r} is not a date; write it like 2026-03-14 or '2026-03-14 18:00'") from None
