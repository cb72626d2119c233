import sys
from typing import Annotated

import typer

from wearer.cli.terminal import print_diagnostic, print_result
lazy from wearer.common.home import Home
lazy from wearer.system import tasks, units

app = typer.Typer(no_args_is_help=True, help="Run the daemon from login, as a systemd user service or a Windows task.")


@app.command("install")
def run_install(
    capture: Annotated[bool, typer.Option("--capture", help="Also run `wearer capture`.")] = False,
    start: Annotated[bool, typer.Option(help="Also start it now, and on Linux enable it.")] = True,
) -> None:
    """Install and start the service, and a timer that retrains on new labelled recordings."""
    home_directory, run_options = Home().root, ["--capture"] if capture else []
    if sys.platform == "win32":
        tasks.register_tasks(home_directory, sys.executable, run_options)
        print_result(f"Created the tasks {' and '.join(tasks.get_task_names())}, for the home {home_directory}.")
        start_service, success = tasks.start_daemon_task, "`wearer doctor` checks it."
    else:
        units.write_units(home_directory, sys.executable, run_options)
        unit_names = ", ".join(units.UNIT_NAMES)
        print_result(f"Wrote {unit_names} to {units.get_unit_directory()}, for the home {home_directory}.")
        start_service, success = units.start_units, "Its log: journalctl --user -u wearer -f"
    if start and (failure := start_service()):
        print_diagnostic(f"The service is NOT running: it could not be started {failure}")
    elif start:
        print_result(f"The daemon is running, and starts at each login. {success}")


@app.command("uninstall")
def run_uninstall() -> None:
    """Stop and remove the service and the timer. Recordings and models are preserved."""
    if sys.platform == "win32":
        tasks.remove_tasks(names := tasks.list_installed_tasks())
        print_result(f"Removed the tasks {' and '.join(names)}." if names else "The service is not installed.")
    elif not units.list_installed_files():
        print_result(f"The service is not installed in {units.get_unit_directory()}.")
    else:
        if failure := units.remove_units():
            print_diagnostic(f"The daemon may still be running: systemd did not stop it {failure}")
        print_result(f"Removed the service and the timer from {units.get_unit_directory()}.")
