from collections import Counter, defaultdict
from statistics import fmean
from typing import Annotated

import typer

from wearer.cli.terminal import TerminalProgress, format_interval, print_result, print_table
from wearer.common.home import Home
from wearer.common.text import format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.config.settings import load_settings
lazy from wearer.services.training import NoNewLabelsError, TrainingOutcome, train_model
lazy from wearer.system.systemd import is_stdout_journal
lazy from wearer_models.evaluation.holdout import CLIP_DURATION_S

_MAX_CONFUSED_PAIRS = 5


def run_command(
    recipe: Annotated[
        str | None,
        typer.Option(help="default, online, behavr, moore, classifier, or an installed plug-in. [default: default]"),
    ] = None,
    block: Annotated[float | None, typer.Option(metavar="SECONDS", help="The block length. [default: 1]")] = None,
    hop: Annotated[float | None, typer.Option(metavar="SECONDS", help="The block step. [default: a block]")] = None,
    pairs: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A recipe setting.")] = None,
    if_new: Annotated[bool, typer.Option("--if-new", help="Only if labels changed; keeps the active recipe.")] = False,
    keep_better: Annotated[bool, typer.Option("--keep-better", help="Keep the old model if it is better.")] = False,
) -> None:
    """Train on the labelled recordings, and activate the new model."""
    overrides: dict[str, object] = {k: value for k, value in (("block_s", block), ("hop_s", hop)) if value is not None}
    for pair in pairs or ():
        key, separator, value = pair.partition("=")
        if not separator:
            raise WearerError(f"--set takes KEY=VALUE, not {pair!r}")
        overrides[key.strip()] = value.strip()
    settings = load_settings(home := Home())
    new_recipe, keep_recipe = settings.create_recipe(recipe, overrides), if_new and not recipe and not overrides
    try:
        outcome = train_model(
            home, new_recipe, TerminalProgress(), if_new=if_new, keep_recipe=keep_recipe, keep_better=keep_better
        )
    except NoNewLabelsError as error:
        print_result(str(error))
        return

    _print_report(outcome, use_ids=is_stdout_journal() and not settings.log_names)
    metadata = outcome.model.metadata
    if not outcome.regression:
        print_result(f"The model {metadata.id} ({metadata.recipe}) is now active.")
    else:
        print_result(f"{outcome.regression}, so the old model stays active.")
        print_result(f"To use the new one anyway: wearer models use {metadata.id}")


def _print_report(outcome: TrainingOutcome, use_ids: bool) -> None:
    """Print the hold-out results for each person. With `use_ids`, print person ids instead of names."""
    names = [person.id if use_ids else person.name for person in outcome.model.people]
    rows = []
    pair_counts: Counter[tuple[int, int]] = Counter()
    for index, name in enumerate(names):
        score = outcome.reports[index].score
        counts = score.correct_count, score.identified_count
        rates = [f"{count / score.clip_count:.0%}" if score.clip_count else None for count in counts]
        rows.append((name, format_duration(outcome.reports[index].usable_s), score.clip_count, *rates))
        for other_index, count in score.confusion_counts.items():
            pair_counts[min(index, other_index), max(index, other_index)] += count

    clips = f"{CLIP_DURATION_S:g} s clips from the last quarter of each person's data"
    print_result(f"Accuracy on {clips}, held out from a trial model:")
    print_table(("person", "usable", "clips", "first choice", "named"), rows)
    if len(names) == 1:
        print_result("With one person enrolled, the first choice cannot be wrong.")
    elif accuracies := outcome.model.metadata.held_out_accuracy.values():
        print_result(f"Mean: {fmean(accuracies):.0%}. Expect less on another day or in another game.")
    pairs = [f"{names[i]} and {names[j]} ({count})" for (i, j), count in pair_counts.most_common(_MAX_CONFUSED_PAIRS)]
    print_result(f"Confused pairs (clips): {', '.join(pairs) or 'none'}")
    reports = dict(zip(names, outcome.reports, strict=True))
    print_result(f"Needs more data: {', '.join(name for name in names if reports[name].needs_more_data) or 'nobody'}")
    names_by_advice = defaultdict(list)
    for name, report in reports.items():
        if report.advice:
            names_by_advice[report.advice].append(name)
    for advice, advised_names in names_by_advice.items():
        print_result(f"What would help {', '.join(advised_names)} most: {advice}.")
    for segment in outcome.contradictions:
        name = names[outcome.model.people.index(segment.label.person)]
        print_result(
            f"Check the label {name} on {format_interval(segment.label)} of the recording {segment.recording.id}: "
            "it does not match their other segments. `wearer label` corrects or clears it."
        )
