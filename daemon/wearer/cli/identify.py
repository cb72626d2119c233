import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from wearer.cli.options import JsonOption
from wearer.cli.terminal import open_archive, print_diagnostic, print_error, print_result, print_table
from wearer.common.text import format_duration
from wearer_models.core.errors import WearerError
lazy from wearer.api import Model
lazy from wearer.outputs.log import create_log_sink
lazy from wearer.protocol.events import parse_event
lazy from wearer.services.history import UNIDENTIFIED_TEXT
lazy from wearer.services.identification import find_intervals
lazy from wearer.services.models import load_active_model
lazy from wearer.services.source_lookup import read_source
lazy from wearer.storage.models import NamedModel
lazy from wearer_models.core.decision import REMEDIES
lazy from wearer_models.core.samples import Samples


def run_command(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Table files, or recordings' ids.")],
    json: JsonOption = False,
    blocks: Annotated[
        bool | None,
        typer.Option(
            "--blocks/--intervals", help="A line per block, or per wearer. [default: intervals on a terminal]"
        ),
    ] = None,
) -> None:
    """Identify the wearer in tables or recordings, without a daemon."""
    prints_events = json or (not sys.stdout.isatty() if blocks is None else blocks)
    with open_archive() as archive:
        model, sink, has_failed = load_active_model(archive), create_log_sink(json), False
        for source in sources:
            try:
                if prints_events:
                    for event in Model(model).identify(read_source(archive, source), source):
                        sink.handle_event(parse_event(event))
                else:
                    _print_intervals(model, read_source(archive, source), source)
            except BrokenPipeError:
                raise
            except (WearerError, OSError) as error:
                print_error(error)
                has_failed = True
    raise typer.Exit(has_failed)


def _print_intervals(model: NamedModel, batches: Iterable[Samples], source: str) -> None:
    intervals, reason_counts = find_intervals(model, batches)
    names_by_id: dict[str | None, str] = {person.id: person.name for person in model.people}
    rows = [
        (*map(format_duration, (x.start_s, x.end_s, x.duration_s)), names_by_id.get(x.person_id, UNIDENTIFIED_TEXT))
        for x in intervals
    ]
    print_result(source if rows else f"{source}: no block has usable movement")
    if rows:
        print_table(("from", "to", "length", "user"), rows)
    for reason, block_count in reason_counts.most_common():
        print_diagnostic(f"No answer in {block_count} blocks: {REMEDIES[reason]}")
