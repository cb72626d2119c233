from datetime import datetime, timedelta
from typing import Annotated

import typer

from wearer.cli.dates import parse_datetime
from wearer.cli.terminal import (
    TerminalProgress,
    open_archive,
    print_error,
    print_result,
    prompt_confirmation,
    prompt_text,
)
from wearer.common.home import Home
from wearer.common.text import format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.services.labeling import LabelPlan, commit_labels, plan_label
lazy from wearer.services.models import load_active_model
lazy from wearer.services.review import ReviewItem, list_review_items, rank_candidates

_DEFAULT_PERIOD = timedelta(days=7)


class _ReviewFinished(Exception):  # noqa: N818 (control flow, not an error)
    """The user does not want to see the remaining intervals."""


def run_command(
    since: Annotated[str | None, typer.Option(metavar="DATE", help="[default: seven days ago]")] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only show the intervals.")] = False,
) -> None:
    """Name the wearer of recent unidentified intervals, and retrain."""
    plans, since_time = [], parse_datetime(since) or datetime.now().astimezone() - _DEFAULT_PERIOD
    with open_archive() as archive:
        if not (items := list_review_items(archive, since_time)):
            print_result(f"No recorded interval since {since_time:%Y-%m-%d} is unidentified.")
            return
        model = load_active_model(archive)
        for number, item in enumerate(items, 1):
            details = f"{item.interval.start.astimezone():%a %Y-%m-%d %H:%M}", format_duration(item.interval.seconds)
            print_result(f"{number} of {len(items)}: {', '.join(filter(None, (*details, item.interval.app)))}")
            try:
                candidates = rank_candidates(archive, model, item)
                for index, (name, fraction) in enumerate(candidates, 1):
                    print_result(f"  {index}  {name} (the closest match in {fraction:.0%} of the blocks)")
            except WearerError as error:
                print_error(error)
                continue
            try:
                plans += [] if list_only else _prompt_label(archive.home, item, [name for name, _ in candidates])
            except _ReviewFinished:
                break
    if plans:
        commit_labels(archive.home, plans, TerminalProgress(), retrain=True)
        print_result(f"Labelled {len(plans)} interval{'s' * (len(plans) > 1)}, and retrained the model.")
    elif not list_only:
        print_result("Nothing was changed.")


def _prompt_label(home: Home, item: ReviewItem, candidates: list[str]) -> list[LabelPlan]:
    """Ask who the wearer of `item` was. Return the plan for that label, or no plan if the user skips it."""
    names_by_number = {str(number): name for number, name in enumerate(candidates, 1)}
    while answer := prompt_text("Who was this? A number or a name; Enter skips (a guest); q finishes:", "--list"):
        if answer.lower() == "q":
            raise _ReviewFinished
        name = names_by_number.get(answer, answer)
        try:
            plan = plan_label(home, item.recording_id, name, item.start_s, item.end_s, TerminalProgress())
        except WearerError as error:
            print_error(error)
            continue
        notes = [plan.conflict, plan.similar_name and f"{plan.similar_name} is already enrolled."]
        question = f"Enroll {name} as a new person, with their consent?" if plan.is_new_person else f"Is it {name}?"
        if not (plan.is_new_person or any(notes)) or prompt_confirmation(" ".join(filter(None, [*notes, question]))):
            return [plan]
    return []
