from wearer.cli.terminal import print_diagnostic, print_result
from wearer.common.home import Home
lazy from wearer.services.status import set_paused


def run_command() -> None:
    """Record and identify again."""
    is_running = set_paused(Home(), False, print_diagnostic)
    print_result("Resumed." if is_running else "No longer paused. The daemon is not running: `wearer run` starts it.")
