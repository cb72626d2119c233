"""Converts exceptions in a user's plug-in to errors that the command line reports without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from wearer_models.core.errors import WearerError


@contextmanager
def wrap_plugin_errors(subject: str) -> Iterator[None]:
    """Raise `WearerError` with `subject` for an exception. `MemoryError` is transient, so it must not be cached."""
    try:
        yield
    except MemoryError, WearerError:
        raise
    except Exception as error:
        raise WearerError(f"{subject} failed: {type(error).__name__}: {error}") from error
