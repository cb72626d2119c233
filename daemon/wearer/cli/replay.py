from collections.abc import Iterator
from typing import Annotated

import typer

from wearer.cli.defence_option import DefenceOption
lazy from wearer.cli.terminal import open_archive, print_diagnostic
lazy from wearer.common.addresses import parse_loopback_address
lazy from wearer.common.home import Home
lazy from wearer.config.settings import load_settings
lazy from wearer.protocol.client import read_connection_info
lazy from wearer.protocol.wire import StreamDescription
lazy from wearer.services.source_lookup import find_source_recording, read_source
lazy from wearer.sources.replay import loop_samples, replay_samples, skip_samples
lazy from wearer_models.core.samples import Samples
lazy from wearer_models.defences.registry import create_defence


def run_command(
    source: Annotated[str, typer.Argument(help="A recording's id, or a table file.")],
    to: Annotated[str | None, typer.Option(metavar="ADDRESS", help="[default: this home's daemon]")] = None,
    speed: Annotated[float, typer.Option(help="1 is real time; 0 is as fast as the daemon takes it.")] = 1.0,
    start: Annotated[float, typer.Option(metavar="SECONDS", help="Skip the beginning.")] = 0.0,
    loop: Annotated[bool, typer.Option("--loop", help="Repeat until interrupted.")] = False,
    archive_again: Annotated[bool, typer.Option("--archive", help="Have an archived recording stored again.")] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Let an archived recording run actions and add history.")
    ] = False,
    defence: DefenceOption = None,
) -> None:
    """Send a recording through the daemon's socket."""
    home, transform = Home(), create_defence(defence) if defence else None
    settings = load_settings(home)
    address = parse_loopback_address(to or (read_connection_info(home) or settings).listen)
    with open_archive(home) as archive:

        def read_batches() -> Iterator[Samples]:
            return skip_samples(read_source(archive, source), start)

        description = StreamDescription("replay")
        if recording := find_source_recording(archive, source):
            details, replay_of = recording.details, None if archive_again else recording.id
            description = StreamDescription(details.source, details.source_version, replay_of, details.app, live)
        batches = loop_samples(read_batches) if loop else read_batches()
        batches = transform.transform_batches(batches) if transform else batches
        sample_count = replay_samples(batches, address, speed, description, print_diagnostic, settings.allowed_accounts)
    print_diagnostic(f"Sent {sample_count} samples to {address}")
