from typing import Annotated

import typer

from wearer.cli.options import JsonOption
lazy from wearer.common.home import Home
lazy from wearer.config.settings import load_settings
lazy from wearer.server.daemon import run_daemon
lazy from wearer.system.console import disable_quick_edit


def run_command(
    listen: Annotated[str | None, typer.Option(metavar="ADDRESS", help="[default: tcp://127.0.0.1:5757]")] = None,
    json: JsonOption = False,
    timeout: Annotated[float | None, typer.Option(help="Seconds of silence that end a stream. [default: 5]")] = None,
    record: Annotated[bool | None, typer.Option(help="Archive the streams. [default: on]", show_default=False)] = None,
    log_names: Annotated[bool, typer.Option("--log-names", help="Write names, not ids, to systemd's journal.")] = False,
    capture: Annotated[bool, typer.Option("--capture", help="Also run `wearer capture`.")] = False,
) -> None:
    """Run the daemon: identify and archive live streams."""
    home = Home()
    settings = load_settings(home, listen=listen, timeout_s=timeout, record=record, log_names=log_names or None)
    with disable_quick_edit():
        run_daemon(home, settings, json, capture)
