"""Renders the play history as JSON objects, as CSV, and as one self-contained HTML page."""

import csv
import io
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files
from math import ceil

lazy import jinja2

from wearer.common.text import escape_formula, escape_unprintable, format_duration
from wearer.services import history
from wearer.services.history import WearInterval

COLUMNS = ("user", "start", "end", "seconds", "app", "recording")
_COLOR_COUNT = 8


def convert_to_dict(interval: WearInterval) -> dict[str, str | float | None]:
    start, end = (moment.isoformat(timespec="milliseconds") for moment in (interval.start, interval.end))
    values = interval.user, start, end, round(interval.seconds, 3), interval.app, interval.recording_id
    return dict(zip(COLUMNS, values, strict=True))


def render_csv(intervals: Sequence[WearInterval]) -> bytes:
    """Return UTF-8 with a byte order mark, which spreadsheets need to detect the encoding."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(COLUMNS)
    for interval in intervals:
        values = convert_to_dict(interval).values()
        writer.writerow(escape_formula(escape_unprintable(v)) if isinstance(v, str) else v for v in values)
    return text.getvalue().encode("utf-8-sig")


def render_html(day_intervals: Sequence[WearInterval]) -> bytes:
    """Return the page for `day_intervals`, the result of `split_at_midnight`."""
    totals = history.sum_by_user(day_intervals)
    days = history.group_intervals(day_intervals, lambda interval: interval.start.date())
    apps = {app: history.sum_by_user(intervals) for app, intervals in history.group_by_app(day_intervals).items()}
    hours = {interval: _get_hour_range(interval) for interval in day_intervals}
    first_hour = int(min((start for start, _ in hours.values()), default=0))
    hour_count = max(ceil(max((end for _, end in hours.values()), default=24)) - first_hour, 1)
    users = sorted(filter(None, totals))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "duration": format_duration,
        "user": lambda user: escape_unprintable(user or history.UNIDENTIFIED_TEXT),
        "app": lambda app: escape_unprintable(app or history.UNKNOWN_APP_TEXT),
    }
    template = environment.from_string(files(__package__).joinpath("history.html.jinja").read_text("utf-8"))
    return template.render(
        totals=totals,
        days=sorted(days.items(), reverse=True),
        apps=apps,
        hours=hours,
        sum_by_user=history.sum_by_user,
        first_hour=first_hour,
        hour_count=hour_count,
        tick_step=ceil(hour_count / 8),
        classes={None: "none"} | {user: f"c{index % _COLOR_COUNT}" for index, user in enumerate(users)},
        created=datetime.now().astimezone(),
    ).encode()


def _get_hour_range(interval: WearInterval) -> tuple[float, float]:
    """Return the local times of day at which `interval` starts and ends, in hours."""
    start, end = (moment.hour + moment.minute / 60 + moment.second / 3600 for moment in (interval.start, interval.end))
    return start, 24.0 if interval.end.date() > interval.start.date() else max(start, end)
