"""Writes Wearer's systemd user units from the templates in systemd/, and starts, stops and removes them."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from wearer.common.files import write_atomic_file
from wearer.common.resources import get_resource_directory
from wearer.system.commands import run_commands
from wearer_models.core.errors import WearerError

UNIT_NAMES = ("wearer.service", "wearer-train.service", "wearer-train.timer")
_ENABLED_UNITS = "wearer.service wearer-train.timer"


def get_unit_directory() -> Path:
    if sys.platform != "linux":
        raise WearerError("the service needs Linux with systemd, or Windows")
    return platformdirs.user_config_path("systemd") / "user"


def list_installed_files() -> list[Path]:
    """Return the paths of the unit files and of the symbolic links that enable them."""
    directory = get_unit_directory()
    return [path for name in UNIT_NAMES for pattern in (name, f"*.wants/{name}") for path in directory.glob(pattern)]


def write_units(home_directory: Path, python_path: str, run_options: Sequence[str] = ()) -> None:
    """Write units that run `python_path -m wearer` in `home_directory`, and pass `run_options` to the daemon."""
    if not python_path.isprintable() or set(python_path) & set("\"'\\"):
        raise WearerError(f"systemd cannot start {python_path}; install Wearer in a path without quotes or backslashes")
    template_directory = get_resource_directory("systemd")
    values = {
        # The prefix ":" disables "$" expansion. -P excludes the working directory from sys.path.
        "WEARER": f"{_quote_value(':' + python_path)} -P -m wearer",
        "RUN": " ".join(["run", *run_options]),
        "WEARER_HOME": _quote_value(f"WEARER_HOME={home_directory}"),
        "SANDBOX": (template_directory / "sandbox.conf").read_text().strip(),
    }
    get_unit_directory().mkdir(parents=True, exist_ok=True)
    for name in UNIT_NAMES:
        text = re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], (template_directory / name).read_text())
        with write_atomic_file(get_unit_directory() / name) as file:
            file.write(text.encode(errors="surrogateescape"))


def start_units() -> str | None:
    """Enable and restart the service and the timer. Return a description of the failure, or None."""
    return _run_systemctl("daemon-reload", f"enable {_ENABLED_UNITS}", f"restart {_ENABLED_UNITS}")


def remove_units() -> str | None:
    """Stop the units, and delete their files even if that fails. Return a description of the failure, or None."""
    failure = _run_systemctl(f"stop {' '.join(UNIT_NAMES)}")
    for path in list_installed_files():
        path.unlink()
    _run_systemctl("daemon-reload")
    return failure


def _quote_value(value: str) -> str:
    """Quote `value` as one item of a unit file, as specified in systemd.syntax(7)."""
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\x{ord(match[0]):02x}", value)
    return '"' + escaped.replace("%", "%%") + '"'


def _run_systemctl(*subcommands: str) -> str | None:
    return run_commands(*(f"systemctl --user {subcommand}".split() for subcommand in subcommands))
