"""Read access to the stored models. `Transaction` saves, activates and deletes them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wearer.common.home import Home
from wearer.common.ownership import is_generated_path
from wearer.common.progress import MessageCallback
from wearer.formats.errors import DamagedFileError
from wearer.formats.model import ModelMetadata, read_metadata
from wearer.formats.records import Person
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Model


@dataclass(frozen=True)
class NamedModel:
    """A model with its people, in the order of its person indexes."""

    metadata: ModelMetadata
    model: Model
    people: list[Person]


class NoModelError(WearerError):
    """No model is active."""


class ForgottenPersonError(WearerError):
    """The model refers to a person id that is not in the catalogue."""


class ModelStore:
    """Reads `models/` without opening the catalogue, so it is cheap to poll."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def get_active_id(self) -> str | None:
        with suppress(FileNotFoundError):
            text = self._home.active_model.read_text("ascii", "ignore")
            return "".join(c for c in text if c.isalnum() or c == "-") or None
        return None

    def scan_files(self) -> dict[Path, ModelMetadata | WearerError]:
        """Return the metadata of each model file, or the error that reading it raised.

        A file that has neither a generated name nor valid metadata is the user's, and is omitted.
        """
        results: dict[Path, ModelMetadata | WearerError] = {}
        for path in self._home.models.glob("*.npz"):
            try:
                with suppress(FileNotFoundError, IsADirectoryError):
                    results[path] = read_metadata(path)
            except WearerError as error:
                if is_generated_path(self._home.root, path) or not isinstance(error, DamagedFileError):
                    results[path] = error
        return results

    def list_metadata(self, warn: MessageCallback) -> list[ModelMetadata]:
        """Return the metadata of the readable models, oldest first. Report each other file to `warn`."""
        results = self.scan_files().values()
        for result in results:
            if isinstance(result, WearerError):
                warn(f"{result}; run `wearer check`" if isinstance(result, DamagedFileError) else str(result))
        return sorted((m for m in results if isinstance(m, ModelMetadata)), key=lambda metadata: metadata.created)
