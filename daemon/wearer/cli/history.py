import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from wearer.cli.dates import parse_datetime
from wearer.cli.options import JsonOption, YesOption
from wearer.cli.terminal import (
    open_archive,
    print_diagnostic,
    print_json,
    print_result,
    print_table,
    prompt_confirmation,
)
from wearer.common.text import format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.common.files import write_atomic_file
lazy from wearer.services import history, history_export

_BAR_WIDTH = 24
_DEFAULT_DAY_COUNT = 14


def run_command(
    json: JsonOption = False,
    user: Annotated[str | None, typer.Option(help="Only this person.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Local time, like 2026-03-14.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the intervals as CSV.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with a timeline.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete all history, or that from --since on.")] = False,
    yes: YesOption = False,
) -> None:
    """Show who wore the headset when, and for how long."""
    since_time = parse_datetime(since)
    if delete:
        if json or csv or html or user is not None:
            raise WearerError("--delete takes only --since and --yes; `wearer forget` removes one person")
        _delete_history(since_time, yes)
        return
    with open_archive() as archive:
        name = None if user is None else archive.get_person(user).name
        intervals = [x for x in history.list_intervals(archive, since_time) if name in (None, x.user)]
    if csv:
        _write_file(csv, history_export.render_csv(intervals))
    if html:
        _write_file(html, history_export.render_html(list(history.split_at_midnight(intervals, since_time))))
    if json:
        for interval in intervals:
            print_json(history_export.convert_to_dict(interval))
    elif not (csv or html):
        _print_totals(list(history.split_at_midnight(intervals, since_time)), has_all_days=since is not None)


def _delete_history(since: datetime | None, is_confirmed: bool) -> None:
    with open_archive() as archive:
        intervals = history.list_intervals(archive, since)
        summary = f"{format_duration(sum(interval.seconds for interval in intervals))} of history"
        if intervals and not is_confirmed and not prompt_confirmation(f"Delete {summary} permanently?"):
            raise WearerError("nothing was deleted")
        history.delete_history(archive, since)
    print_result(f"Deleted {summary}. Recordings and labels are unchanged.")


def _write_file(path: Path, content: bytes) -> None:
    with write_atomic_file(path) as file:
        file.write(content)
    print_diagnostic(f"Wrote {path}")


def _print_totals(day_intervals: Sequence[history.WearInterval], has_all_days: bool) -> None:
    if not day_intervals:
        print_diagnostic("There is no history to show. The daemon adds to it once someone is enrolled.")
        return
    days = sorted(history.group_intervals(day_intervals, lambda interval: interval.start.date()).items())
    shown_days = days if has_all_days else days[-_DEFAULT_DAY_COUNT:]
    apps = history.group_by_app(day_intervals)
    _print_groups((), {(): day_intervals})
    print_result("")
    _print_groups(("app",), {(app or history.UNKNOWN_APP_TEXT,): intervals for app, intervals in apps.items()})
    print_result("")
    _print_groups(("day",), {(f"{day:%a %Y-%m-%d}",): intervals for day, intervals in shown_days})
    if len(shown_days) < len(days):
        print_result(f"The totals include {len(days) - len(shown_days)} earlier days; --since DATE lists them.")


def _print_groups(header: tuple[str, ...], groups: Mapping[tuple[str, ...], Sequence[history.WearInterval]]) -> None:
    """Print a row with a bar for each group and user. The keys of `groups` are the cells under `header`."""
    rows = [
        (("",) * len(key) if index else key, user or history.UNIDENTIFIED_TEXT, seconds)
        for key, intervals in groups.items()
        for index, (user, seconds) in enumerate(history.sum_by_user(intervals).items())
    ]
    symbol = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    max_s = max(seconds for _, _, seconds in rows)
    time_width = len(format_duration(max_s))
    cells = [
        (*key, user, format_duration(seconds).rjust(time_width), symbol * max(round(_BAR_WIDTH * seconds / max_s), 1))
        for key, user, seconds in rows
    ]
    print_table((*header, "user", "time".rjust(time_width), ""), cells)
