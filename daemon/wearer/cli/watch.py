"""`wearer watch`"""

import sys

from wearer.common.home import Home
from wearer_models.core.errors import WearerError
lazy from wearer.dashboard.app import Dashboard


def run_command() -> None:
    """Show who is wearing each headset, live."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise WearerError("watch needs a terminal; in a script, use `wearer status --json` or `wearer events`")
    dashboard = Dashboard(Home())
    dashboard.run(mouse=False)
    sys.exit(dashboard.return_code)
