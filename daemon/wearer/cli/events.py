from contextlib import suppress
from itertools import islice
from typing import Annotated

import typer

from wearer_models.core.errors import WearerError
lazy from wearer.cli.terminal import print_diagnostic
lazy from wearer.common.home import Home
lazy from wearer.outputs.log import create_log_sink
lazy from wearer.protocol.client import Subscription, read_connection_info
lazy from wearer.protocol.events import EVENT_CLASSES_BY_NAME, parse_event


def run_command(
    json: Annotated[bool, typer.Option("--json/--text", help="JSON lines, or lines as in the daemon's log.")] = True,
    only: Annotated[list[str] | None, typer.Option(metavar="EVENT", help="Only this kind, such as vote.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
) -> None:
    """Print the daemon's events as they happen."""
    if unknown_names := [name for name in only or () if name not in EVENT_CLASSES_BY_NAME]:
        raise WearerError(f"there is no event {unknown_names[0]!r}; there are {', '.join(EVENT_CLASSES_BY_NAME)}")
    home, sink = Home(), create_log_sink(json)
    if not read_connection_info(home):
        print_diagnostic(f"Waiting for a daemon on {home.root}")
    with suppress(KeyboardInterrupt), Subscription(home) as events:
        for event in islice((event for event in events if not only or event["event"] in only), count):
            sink.handle_event(parse_event(event))
