from copy import replace
from typing import Annotated

import typer

from wearer.cli.options import DryRunOption, YesOption
from wearer.cli.terminal import TerminalProgress, format_interval, print_diagnostic, print_result, prompt_confirmation
from wearer.common.home import Home
from wearer.common.text import format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.services.forgetting import DeletionPlan, forget_person, plan_deletion


def run_command(
    user: str,
    unlabeled: Annotated[bool, typer.Option("--unlabelled", help="Also cut where they are only identified.")] = False,
    search: Annotated[bool, typer.Option(help="Search for them in unlabelled recordings.")] = True,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
) -> None:
    """Remove a person from the archive, the history, the caches and every model."""
    home, progress = Home(), TerminalProgress()
    plan = plan_deletion(home, user, progress, search=search, cut_detections=unlabeled)
    _print_plan(plan)
    if dry_run:
        print_result("Nothing was changed.")
        return
    if not yes and not prompt_confirmation("This cannot be undone. Continue?"):
        raise WearerError("nothing was changed")
    if plan.detections and not unlabeled and not yes and prompt_confirmation("Cut the unlabelled segments too?"):
        plan = replace(plan, cut_detections=True)
    result = forget_person(home, plan, progress)
    if result.successor:
        print_result(f"The model {result.successor.id} was trained without them.")
    if result.remains:
        print_diagnostic("What remains:")
        for description in result.remains:
            print_diagnostic(f"  {description}")
        raise WearerError(f"{plan.name} is not completely forgotten; everything that is not listed above was removed")
    if not plan.person:
        print_result(f"Those files are deleted. No person is called {plan.name}; `wearer people` lists the others.")
    elif result.plan.detections and not plan.cut_detections:
        ids = " ".join(dict.fromkeys(detection.recording_id for detection in result.plan.detections))
        print_result(f"{plan.name} is forgotten, but unlabelled samples of them stay until: wearer delete {ids}")
    else:
        print_result(f"{plan.name} is forgotten.")


def _print_plan(plan: DeletionPlan) -> None:
    if plan.person:
        print_result(f"Forgetting {plan.name} removes their name, their cached features, and:")
    else:
        print_result(f"No person is called {plan.name}, but these files contain people whose names are lost:")
    for segment in plan.segments:
        label, recording = segment.label, segment.recording
        part = f"{format_interval(label)} of " if recording.get_ranges_outside([label.rows]) else ""
        print_result(f"  {part}the recording {recording.id} ({format_duration(recording.seconds)})")
    if plan.history_count:
        print_result(f"  {plan.history_count} interval{'s' * (plan.history_count > 1)} of the history")
    for model_id in plan.model_ids:
        print_result(f"  the model {model_id}")
    for path in plan.paths:
        print_result(f"  {path}, which is damaged or unreadable, and may contain them")
    if plan.detections:
        action = "are deleted too" if plan.cut_detections else "stay unless you ask (--unlabelled)"
        print_result(f"They are also identified in these unlabelled segments, which {action}:")
        for detection in plan.detections:
            print_result(f"  {format_interval(detection)} of the recording {detection.recording_id}")
    if plan.unsearched:
        print_result("These recordings could not be searched for them, and stay:")
        for recording in plan.unsearched:
            print_result(f"  {recording.id} ({format_duration(recording.seconds)})")
