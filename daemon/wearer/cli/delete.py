from typing import Annotated

import typer

from wearer.cli.dates import parse_datetime
from wearer.cli.options import DryRunOption, YesOption
from wearer.cli.terminal import TerminalProgress, open_archive, print_result, prompt_confirmation
from wearer.common.home import Home
from wearer.common.text import format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.services.recordings import delete_recordings, find_unlabeled_recordings, select_recordings


def run_command(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    unlabeled: Annotated[bool, typer.Option("--unlabelled", help="All that have no label, in the period.")] = False,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="Local time, like '2026-03-14 18:00'.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="A date alone includes that day.")] = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
) -> None:
    """Delete recordings."""
    if bool(ids) == unlabeled or (ids and (since, until) != (None, None)):
        raise WearerError("give either ids, or --unlabelled with an optional --since and --until")
    period = parse_datetime(since), parse_datetime(until, end_of_day=True)
    with open_archive(home := Home()) as archive:
        recordings = select_recordings(archive, ids) if ids else find_unlabeled_recordings(archive, *period)
    for recording in recordings:
        names = ", ".join(person.name for person in recording.people) or "unlabelled"
        print_result(f"  {recording.id} ({format_duration(recording.seconds)}, {names})")
    if dry_run or not recordings:
        print_result("Nothing was deleted." if recordings else "No unlabelled recording started in that period.")
        return
    if not yes and not prompt_confirmation("Delete permanently?"):
        raise WearerError("nothing was deleted")
    recordings = delete_recordings(home, recordings, TerminalProgress())
    print_result(f"Deleted {len(recordings)} recording{'s' * (len(recordings) != 1)}.")
    if any(recording.labels for recording in recordings):
        print_result("Models are unchanged: `wearer train` makes a new one, and `wearer forget` removes a person.")
