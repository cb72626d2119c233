import math
import sys
from typing import Annotated

import typer

from wearer.cli.options import RecordingIdArgument, YesOption
from wearer.cli.terminal import TerminalProgress, format_labels, print_result, prompt_confirmation
from wearer.common.home import Home
from wearer_models.core.errors import WearerError
lazy from wearer.services.labeling import commit_labels, plan_label


def run_command(
    recording_id: RecordingIdArgument,
    user: Annotated[str | None, typer.Argument(help="Who wore the headset.")] = None,
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="Seconds or M:SS into it.")] = "0",
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Seconds or M:SS into it.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove labels instead.")] = False,
    yes: YesOption = False,
) -> None:
    """Set who is in a recording, or in a part of it."""
    if (user is None) != clear:
        raise WearerError("give either a name or --clear")
    start_s, end_s = _parse_time(start), math.inf if end is None else _parse_time(end)
    home, progress = Home(), TerminalProgress()
    plan = plan_label(home, recording_id, user, start_s, end_s, progress, check_model=not yes)
    # Scripts create people with similar names, such as user1 and user2, so only a terminal gets the question.
    similar_name = plan.similar_name if not yes and sys.stdin.isatty() else None
    if similar_name and prompt_confirmation(f"There is no person named {user}. Did you mean {similar_name}?"):
        plan = plan_label(home, recording_id, similar_name, start_s, end_s, progress)
    if (
        plan.person
        and plan.conflict
        and not prompt_confirmation(f"{plan.conflict} Label it {plan.person.name} anyway?")
    ):
        raise WearerError("nothing was changed")
    change = commit_labels(home, [plan], progress)
    [recording] = change.recordings
    if plan.person and plan.is_new_person:
        hint = f" If you meant {plan.similar_name}, label it again with that name." if plan.similar_name else ""
        print_result(f"Created the new person {plan.person.name}.{hint}")
    for person in change.deleted_people:
        print_result(f"Removed the person {person.name}, who has no label left and is in no model.")
    print_result(
        f"{recording.id}: {format_labels(recording.labels) or 'unlabelled'}. `wearer train` updates the model."
    )


def _parse_time(text: str) -> float:
    """Convert `text` in the format S, M:SS or H:MM:SS to seconds."""
    try:
        time_s = sum(float(part) * 60.0**exponent for exponent, part in enumerate(reversed(text.split(":", 2))))
    except ValueError:
        time_s = math.nan
    if not time_s >= 0:
        raise WearerError(f"{text!r} is not a time in a recording; write it like 90, 1:30 or 1:02:30")
    return time_s
