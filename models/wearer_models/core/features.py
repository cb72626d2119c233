"""`Features`, the output of a featurizer and the input of training and identification."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearer_models.core.arrays import ArrayMap, BoolArray, Float32Array, Float64Array, IndexArray
from wearer_models.core.steps import Step

_SET_PREFIX = "set_"


@dataclass(frozen=True)
class Features:
    """One row per step, from which a model classifies the block that ends with that step."""

    time_s: Float64Array
    """The end of each block, in seconds since the start of the stream."""
    headset_off: BoolArray
    sets: Mapping[str, Float32Array]
    """One matrix per feature set. A row of NaN, or a missing set, is unusable."""

    @classmethod
    def from_steps(cls, steps: Sequence[Step], sets: Mapping[str, Float32Array]) -> Features:
        """Return the features of `steps`. Each matrix of `sets` has one row per step."""
        return cls(np.array([s.end_s for s in steps], float), np.array([s.headset_off for s in steps], bool), sets)

    @classmethod
    def from_arrays(cls, arrays: ArrayMap) -> Features:
        """Invert `to_arrays`. Other keys of `arrays` are ignored."""
        sets = {key.removeprefix(_SET_PREFIX): matrix for key, matrix in arrays.items() if key.startswith(_SET_PREFIX)}
        return cls(arrays["t"], arrays["headset_off"], sets)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays by the keys under which caches store them."""
        sets = {_SET_PREFIX + name: matrix for name, matrix in self.sets.items()}
        return {"t": self.time_s, "headset_off": self.headset_off, **sets}

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: slice | IndexArray | BoolArray) -> Features:
        return Features(self.time_s[rows], self.headset_off[rows], {name: m[rows] for name, m in self.sets.items()})

    def get_usable_mask(self, set_name: str) -> BoolArray:
        """Return, per row, whether the set `set_name` contains a value other than NaN."""
        if set_name not in self.sets:
            return np.zeros(len(self), bool)
        return np.asarray(~np.isnan(self.sets[set_name]).all(axis=1))


def concatenate_features(batches: Iterable[Features]) -> Features:
    """Return the consecutive `batches` as one table. A set that a batch lacks is filled with NaN."""
    batches = list(batches)
    widths = {name: matrix.shape[1] for batch in batches for name, matrix in batch.sets.items()}

    def get_matrix(batch: Features, name: str) -> Float32Array:
        return batch.sets[name] if name in batch.sets else np.full((len(batch), widths[name]), np.nan, np.float32)

    return Features(
        np.concatenate([np.empty(0), *(batch.time_s for batch in batches)]),
        np.concatenate([np.empty(0, bool), *(batch.headset_off for batch in batches)]),
        {name: np.concatenate([get_matrix(batch, name) for batch in batches]) for name in widths},
    )
