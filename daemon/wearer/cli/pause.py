from wearer.cli.terminal import print_diagnostic, print_result
from wearer.common.home import Home
lazy from wearer.services.status import set_paused


def run_command() -> None:
    """Stop recording and identifying, until `resume`."""
    set_paused(Home(), True, print_diagnostic)
    print_result("Paused: nothing is recorded or identified until `wearer resume`, even after a restart.")
