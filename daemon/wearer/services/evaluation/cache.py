"""The on-disk cache of a study's features and task results. It contains no names."""

import hashlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import wearer_models
from wearer.common.files import write_atomic_file
from wearer.common.home import Home
from wearer.formats.npz import DamagedFileError, read_arrays, write_arrays
from wearer_models.core.arrays import ArrayMap
from wearer_models.core.errors import WearerError

_DELETED_MESSAGE = "the study cache was deleted during this study, for example by `wearer forget`; run the study again"


def compute_key(*values: object) -> str:
    """Return a hash of the `repr` of `values`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def compute_digest(path: Path) -> str:
    """Return a hash of the content of the file `path`, or of the files under the directory `path` except bytecode."""
    digest = hashlib.sha256()
    for member in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        if not member.match("__pycache__/*"):
            with member.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def compute_code_version() -> str:
    """Return a hash of the source and data files of `wearer_models`, and of the versions of the numerical libraries."""
    package_digest = compute_digest(Path(wearer_models.__file__).parent)
    return compute_key(package_digest, *map(version, ("wearer", "numpy", "scikit-learn")))


class StudyCache:
    """Creates the directory of the current code version, and deletes those of other versions.

    `save_result` never creates the directory, so a running job cannot restore data that `wearer forget` has deleted.
    """

    def __init__(self, home: Home) -> None:
        self._directory = home.create_directory(home.study_cache / compute_code_version())
        for outdated_directory in set(self._directory.parent.iterdir()) - {self._directory}:
            with suppress(OSError):
                home.delete_directory(outdated_directory)

    def get_path(self, *keys: str) -> Path:
        return self._directory / f"{compute_key(*keys)}.npz"


def save_result(path: Path, arrays: ArrayMap) -> None:
    try:
        with write_atomic_file(path) as file:
            write_arrays(file, arrays)
    except FileNotFoundError:
        raise WearerError(_DELETED_MESSAGE) from None


def load_result(path: Path) -> ArrayMap:
    """Read the cache entry `path`. A damaged entry is deleted, so that the next run recomputes it."""
    try:
        return read_arrays(path)
    except FileNotFoundError:
        raise WearerError(_DELETED_MESSAGE) from None
    except DamagedFileError as error:
        path.unlink()
        raise WearerError(f"{error}; it was removed, so run the study again") from None
