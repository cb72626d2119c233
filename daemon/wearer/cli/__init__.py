"""The `wearer` command: argument parsing, prompts and printing.

Each subcommand has a module that exports either the function `run_command` or the `typer.Typer` `app`. The modules
import services lazily, so that `wearer --help` loads nothing heavy.
"""

import io
import os
import sqlite3
import sys
from importlib import import_module
from typing import Annotated
lazy from importlib.metadata import version

import typer

from wearer.cli.terminal import open_archive, print_error, print_result
from wearer.formats.errors import DamagedFileError
from wearer_models.core.errors import WearerError

_COMMAND_NAMES = (
    *("demo", "run", "capture", "enroll", "watch", "history", "review"),
    *("status", "events", "pause", "resume", "doctor"),
    *("train", "models", "identify", "features", "evaluate", "people", "rename", "forget"),
    *("recordings", "import", "export", "label", "delete", "replay", "simulate", "check"),
    *("hook", "service"),
)
_MODULE_NAMES = {"enrol": "enroll", "import": "import_"}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_result(f"wearer {version('wearer')}")
        raise typer.Exit


def _parse_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Tells, live, who is wearing a VR headset. Everything is kept on this machine, under WEARER_HOME."""


def create_app(command_name: str) -> typer.Typer:
    """Create the application with only the subcommand `command_name`, or with all of them if there is no such one."""
    app = typer.Typer(
        callback=_parse_global_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [command_name] if command_name in (*_COMMAND_NAMES, *_MODULE_NAMES) else _COMMAND_NAMES:
        module = import_module(f"{__name__}.{_MODULE_NAMES.get(name, name)}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.run_command)
    return app


def main() -> None:
    # The arrays are small, and spinning BLAS threads would take CPU time from the game.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            create_app(sys.argv[1] if len(sys.argv) > 1 else "")(prog_name="wearer")
        except DamagedFileError as error:
            with open_archive() as archive:
                raise WearerError(archive.quarantine_file(error)) from None
    except (WearerError, OSError, sqlite3.Error) as error:
        print_error(error)
        sys.exit(1)
    except MemoryError:
        print_error(WearerError("out of memory; the unfinished change was not stored"))
        sys.exit(1)
