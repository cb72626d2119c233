"""numpy's zip of arrays, the container of models and cached features."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from wearer.formats.errors import DamagedFileError
from wearer_models.core.arrays import ArrayMap

__all__ = ["DamagedFileError", "read_arrays", "write_arrays"]


def read_arrays(path: Path, names: Iterable[str] | None = None) -> dict[str, NDArray[Any]]:
    """Read the arrays `names` (by default all) without pickle, and verify their checksums."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                return {name: arrays[name] for name in names or arrays.files}
        except (BadZipFile, zlib.error, TokenError, EOFError, KeyError, ValueError, RuntimeError, OSError) as error:
            raise DamagedFileError(f"{path} is damaged ({error})", path) from None


def write_arrays(file: BinaryIO, arrays: ArrayMap) -> None:
    np.savez(file, allow_pickle=False, **arrays)
