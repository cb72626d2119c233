from typing import Annotated

import typer

from wearer.cli.terminal import print_result
lazy from wearer.services.demo import WEARER_NAME, run_demo


def run_command(
    seconds: Annotated[float, typer.Option(min=1, max=3600, help="The duration of the live stream.")] = 20.0,
) -> None:
    """Try everything on simulated people, in a temporary home."""
    print_result("The people in this demo are simulated, so it shows how Wearer works, not how accurate it is.")
    if identified_name := run_demo(seconds, print_result):
        print_result(f"The simulated wearer was {WEARER_NAME}, and the daemon's answer was {identified_name}.")
    else:
        print_result("The daemon had not identified anyone by the end; try a longer stream (--seconds).")
    print_result("The temporary home was deleted. To use a real headset, see docs/setup.md.")
