"""Type aliases for numpy arrays, and the key prefixes of stored ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]
type IndexArray = NDArray[np.intp]
type ArrayMap = Mapping[str, NDArray[Any]]


def add_key_prefix(prefix: str, arrays: ArrayMap) -> dict[str, NDArray[Any]]:
    """Return `arrays` with each key renamed to `PREFIX.KEY`."""
    return {f"{prefix}.{key}": array for key, array in arrays.items()}


def select_key_prefix(prefix: str, arrays: ArrayMap) -> dict[str, NDArray[Any]]:
    """Invert `add_key_prefix`, and leave out the arrays with another prefix."""
    return {key.removeprefix(f"{prefix}."): array for key, array in arrays.items() if key.startswith(f"{prefix}.")}
