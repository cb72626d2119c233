"""Applies the file operations that transactions have committed.

A transaction stores its file operations with its rows, and they are applied after the commit. Each operation is
idempotent, so the next process repeats whatever a killed process left, and the files converge to the rows.
"""

from wearer.common.files import compute_fingerprint, get_partial_path, move_file
from wearer.common.home import Home
from wearer.common.progress import MessageCallback
from wearer.formats.records import encode_sidecar
from wearer.storage.catalogue import Catalogue, FileOperation
from wearer.storage.recovery import reload_recording
from wearer_models.core.errors import WearerError


class PendingOperationError(WearerError):
    """The transaction is committed, but one of its file operations failed and remains in the outbox."""


def apply_file_operations(home: Home, catalogue: Catalogue, warn: MessageCallback) -> dict[str, OSError]:
    """Apply the outbox, and return the error of each operation that remains in it, by path.

    A failure delays only that operation and those that name it as their prerequisite.
    """
    errors: dict[str, OSError] = {}
    if catalogue.list_operations():
        with catalogue.begin_transaction():
            for operation in catalogue.list_operations():
                if _is_source_lost(home, operation):
                    _cancel_replacement(home, catalogue, operation, warn)
            for operation in catalogue.list_operations():
                if operation.prerequisite in errors:
                    errors[operation.path] = errors[operation.prerequisite]
                    continue
                try:
                    _apply_operation(home, catalogue, operation)
                    catalogue.delete_operation(operation)
                except OSError as error:
                    errors[operation.path] = error
    return errors


def _is_source_lost(home: Home, operation: FileOperation) -> bool:
    """Return whether the staged file of `operation` is missing although it was not moved to its destination."""
    if not operation.source or (home.root / operation.source).exists():
        return False
    fingerprint = compute_fingerprint(home.root / operation.path)
    return not fingerprint or operation.fingerprint not in (None, fingerprint)


def _cancel_replacement(home: Home, catalogue: Catalogue, operation: FileOperation, warn: MessageCallback) -> None:
    """Remove `operation` and its dependents from the outbox. A recording's rows revert to what its files describe."""
    path = home.root / operation.path
    for other in catalogue.list_operations():
        if operation.path in (other.path, other.prerequisite):
            catalogue.delete_operation(other)
    if path.parent == home.recordings:
        reload_recording(home, catalogue, path.stem, warn)
    warn(f"the last change to {path} is lost, because its staged file {operation.source} is missing; repeat the change")


def _apply_operation(home: Home, catalogue: Catalogue, operation: FileOperation) -> None:
    path = home.root / operation.path
    match operation.action:
        case "replace" if operation.source and (source := home.root / operation.source).exists():
            home.create_directory(path.parent)
            move_file(source, path)
        case "delete" if path.is_dir():
            home.delete_directory(path)
        case "delete":
            get_partial_path(path).unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        case "quarantine" if path.exists():
            home.move_to_quarantine(path)
        case "write_sidecar" if recording := catalogue.find_recording(id=path.stem):
            with home.write_file(path) as file:
                file.write(encode_sidecar(recording))
