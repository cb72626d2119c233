from datetime import datetime
from typing import Annotated

import typer
lazy from msgspec import to_builtins

from wearer.cli.options import JsonOption
from wearer.cli.terminal import format_labels, open_archive, print_diagnostic, print_json, print_table
from wearer.common.text import format_duration
lazy from wearer.formats.records import Recording
lazy from wearer.services.history import UserTotals, group_intervals, list_intervals, sum_by_user


def run_command(
    json: JsonOption = False, user: Annotated[str | None, typer.Option(help="Only those with this person.")] = None
) -> None:
    """List the archive."""
    with open_archive() as archive:
        person = None if user is None else archive.get_person(user)
        recordings = archive.list_recordings()
        intervals = group_intervals((x for x in list_intervals(archive) if x.user), lambda x: x.recording_id)
    identified = {recording.id: sum_by_user(intervals.get(recording.id, ())) for recording in recordings}
    recordings = [r for r in recordings if not person or person in r.people or person.name in identified[r.id]]
    if json:
        for r in recordings:
            labels = [to_builtins(label) | {"person": label.person.id, "user": label.person.name} for label in r.labels]
            fields = {"samples": r.samples, "seconds": r.seconds, "started": r.started, "form": r.form}
            totals = [{"user": name, "seconds": round(seconds, 3)} for name, seconds in identified[r.id].items()]
            details = to_builtins(r.details)
            print_json({"id": r.id, "user": r.user, **details, **fields, "labels": labels, "identified": totals})
    elif recordings:
        header = "id", "started", "length", "samples", "user", "identified", "app", "role", ""
        print_table(header, (_format_row(recording, identified[recording.id]) for recording in recordings))
    else:
        print_diagnostic("There are no recordings yet. The daemon makes them, and `wearer import` adds files.")


def _format_row(recording: Recording, identified: UserTotals) -> tuple[object, ...]:
    start_time = f"{datetime.fromisoformat(recording.started).astimezone():%Y-%m-%d %H:%M}"
    is_uniform = [label.rows for label in recording.labels] in ([], [(0, recording.samples)])
    users = recording.user if is_uniform else format_labels(recording.labels)
    state = {"open": "recording", "damaged": "damaged"}.get(recording.form, "")
    duration, details = format_duration(recording.seconds), recording.details
    totals = ", ".join(f"{name} {format_duration(seconds)}" for name, seconds in identified.items()) or None
    return recording.id, start_time, duration, recording.samples, users, totals, details.app, details.role, state
