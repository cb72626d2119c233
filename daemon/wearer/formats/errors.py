"""Errors of the stored formats."""

from pathlib import Path

from wearer_models.core.errors import WearerError


class DamagedFileError(WearerError):
    """The contents of `path` are invalid. `Archive.quarantine_file` moves such a file to `damaged/`."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path


def create_version_error(path: Path | str) -> WearerError:
    """Return the error for a file whose format version is newer than this release supports."""
    return WearerError(f"{path} was written by a newer Wearer; upgrade to read it")
