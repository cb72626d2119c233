"""k-nearest-neighbor classification of standardized feature rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

_DISTANCES_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class NearestNeighbors:
    """The training rows and their class labels."""

    array_keys: ClassVar[Mapping[str, str]] = {"rows": "training_rows", "person": "labels", "k": "neighbor_count"}

    training_rows: NDArray[np.float32]
    labels: NDArray[np.int16]
    neighbor_count: NDArray[np.int64]

    @cached_property
    def _search_index(self) -> tuple[NDArray[np.float64], ...]:
        """The column means and scales, the standardized rows, and half of their squared norms."""
        mean = self.training_rows.mean(axis=0, dtype=np.float64)
        deviation = self.training_rows.std(axis=0, dtype=np.float64)
        scale = np.where(deviation > 0, deviation, 1)
        standardized = (self.training_rows - mean) / scale
        return mean, scale, standardized, np.square(standardized).sum(axis=1) / 2

    def predict_probabilities(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return `[row, class]`: the fraction of each row's neighbors in each class. `rows` must be finite."""
        mean, scale, standardized, half_squared_norms = self._search_index
        neighbor_count = min(int(self.neighbor_count), len(standardized))
        counts = np.zeros((len(rows), self.labels.max() + 1))
        batch_size = max(1, _DISTANCES_PER_BATCH // len(standardized))
        for start in range(0, len(rows), batch_size):
            # Half the squared distance, minus a constant per query row that does not affect the order.
            distances = half_squared_norms - (rows[start : start + batch_size] - mean) / scale @ standardized.T
            row_indexes = np.arange(len(distances))
            for _ in range(neighbor_count):
                nearest = distances.argmin(axis=1)
                counts[start + row_indexes, self.labels[nearest]] += 1
                distances[row_indexes, nearest] = np.inf
        return counts / neighbor_count
