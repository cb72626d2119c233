"""The population model: everything that a household cannot learn from its own few minutes of enrollment.

`README.md` in this directory credits the datasets, and gives the command that fits the files.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np

from wearer_models.core.arrays import ArrayMap, add_key_prefix, select_key_prefix
from wearer_models.core.errors import WearerError
from wearer_models.core.frames import HEAD_SETS
from wearer_models.core.scoring import Thresholds
from wearer_models.population.embedder import Embedder
from wearer_models.population.network import Network

POPULATION_VERSION = 1
"""Increment this when the meaning of a network's inputs changes."""
DATASETS = ("cafe", "lobby", "scenes", "videos")
POPULATION_NAMES = ("all", *(f"without-{dataset}" for dataset in DATASETS))


class PopulationMetadata(msgspec.Struct, frozen=True):
    version: int
    datasets: list[str]
    thresholds: dict[str, Thresholds]
    """For each of `HEAD_SETS`."""


@dataclass(frozen=True)
class PopulationModel:
    metadata: PopulationMetadata
    embedders: Mapping[str, Embedder]
    """For each of `HEAD_SETS`."""
    calibrator: Network
    """From trial statistics to a log-likelihood ratio."""
    change_detector: Network

    @classmethod
    def from_arrays(cls, arrays: ArrayMap) -> PopulationModel:
        metadata = msgspec.json.decode(arrays["metadata"].tobytes(), type=PopulationMetadata)
        if metadata.version > POPULATION_VERSION:
            raise WearerError(f"the model has population version {metadata.version}; upgrade Wearer to use it")
        embedders = {name: Embedder.from_arrays(select_key_prefix(name, arrays)) for name in HEAD_SETS}
        networks = (Network.from_arrays(select_key_prefix(name, arrays)) for name in ("calibrator", "change"))
        return cls(metadata, embedders, *networks)

    def to_arrays(self) -> ArrayMap:
        arrays = add_key_prefix("calibrator", self.calibrator.to_arrays())
        arrays |= add_key_prefix("change", self.change_detector.to_arrays())
        for name, embedder in self.embedders.items():
            arrays |= add_key_prefix(name, embedder.to_arrays())
        return arrays | {"metadata": np.frombuffer(msgspec.json.encode(self.metadata), np.uint8)}


@cache
def load_population(name: str) -> PopulationModel:
    """Return the bundled model `name`, one of `POPULATION_NAMES`."""
    with (files("wearer_models.population") / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        return PopulationModel.from_arrays(dict(arrays))
