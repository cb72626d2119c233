"""Package data: the tap's source and the systemd units."""

from pathlib import Path
from typing import Literal

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def get_resource_directory(name: Literal["hooks", "systemd"]) -> Path:
    """Return the directory `name`: inside the package in a wheel, or at the checkout's root in an editable install."""
    directory = _PACKAGE_DIRECTORY / name
    return directory if directory.is_dir() else _PACKAGE_DIRECTORY.parents[1] / name
