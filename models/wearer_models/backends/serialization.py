"""Converts model components to and from named arrays.

Each component declares `array_keys`, which maps a stored key to the field that holds the array. The keys are the
model file format, so renaming a field does not change them.
"""

from collections.abc import Mapping
from typing import ClassVar, Protocol

import numpy as np

from wearer_models.core.arrays import ArrayMap


class Component(Protocol):
    array_keys: ClassVar[Mapping[str, str]]


def encode_arrays(prefix: str, *components: Component) -> ArrayMap:
    """Return the arrays of `components`, each under the key `PREFIX.KEY`."""
    return {
        f"{prefix}.{key}": np.asarray(getattr(component, field_name))
        for component in components
        for key, field_name in component.array_keys.items()
    }


def decode_arrays[T: Component](prefix: str, component_type: type[T], arrays: ArrayMap, **other_fields: object) -> T:
    """Construct `component_type` from the arrays stored under `prefix`. Raise `KeyError` if one is missing."""
    stored_fields = {field_name: arrays[f"{prefix}.{key}"] for key, field_name in component_type.array_keys.items()}
    return component_type(**stored_fields, **other_fields)
