"""`FeatureSet`, a user's function from the samples of one block to named features."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import SENSOR_GROUPS
from wearer_models.core.errors import WearerError
from wearer_models.core.features import Features
from wearer_models.core.plugin_errors import wrap_plugin_errors
from wearer_models.core.protocols import Featurizer
from wearer_models.core.samples import Samples, concatenate_samples
from wearer_models.core.steps import Step
from wearer_models.features.statistics import MIN_SAMPLE_COUNT

TIME_COLUMN = "t"


@dataclass(frozen=True)
class FeatureSet:
    """`compute` maps the samples of a block to one number for each of `names`, or to None if the block is unusable."""

    names: Sequence[str]
    compute: Callable[[Samples], ArrayLike | None]
    group: str = "body"
    """The sensor group that events report for these features."""
    version: int = 1
    """Increment this when the features change, so that stored models are refused instead of misused."""

    def __post_init__(self) -> None:
        names = () if isinstance(self.names, str) else tuple(self.names)
        if not names or len({TIME_COLUMN, *(name for name in names if isinstance(name, str))}) != len(names) + 1:
            raise WearerError(f"a feature set's names must be a list of distinct strings other than {TIME_COLUMN!r}")
        if self.group not in SENSOR_GROUPS:
            raise WearerError(f"a feature set's group must be one of {', '.join(SENSOR_GROUPS)}, not {self.group!r}")
        object.__setattr__(self, "names", names)


class FeatureSetFeaturizer(Featurizer):
    """Calls `feature_set` for each block. Its code is not part of `cache_key`; `label` appears in error messages."""

    def __init__(self, block_s: float, hop_s: float, feature_set: FeatureSet, label: str) -> None:
        super().__init__(float(block_s), float(hop_s))
        self._feature_set, self._subject = feature_set, f"the feature set {label}"
        self._max_age_s = block_s - hop_s / 2
        self._window: deque[tuple[float, Samples]] = deque()

    def extract_features(self, steps: Sequence[Step]) -> Features:
        rows = np.full((len(steps), len(self._feature_set.names)), np.nan, np.float32)
        for index, step in enumerate(steps):
            while self._window and (step.after_break or self._window[0][0] < step.start_s - self._max_age_s):
                self._window.popleft()
            self._window.append((step.start_s, Samples(step.time.copy(), step.values.copy())))
            block = concatenate_samples(samples for _, samples in self._window)
            if len(block) >= MIN_SAMPLE_COUNT and (row := self._compute_row(block)) is not None:
                rows[index] = np.where(np.isfinite(row), row, np.nan)
        return Features.from_steps(steps, {self._feature_set.group: rows})

    def _compute_row(self, block: Samples) -> Float32Array | None:
        with wrap_plugin_errors(self._subject), np.errstate(all="ignore"):
            result = self._feature_set.compute(block)
            row = None if result is None else np.asarray(result, np.float32).ravel()
        if row is not None and len(row) != len(self._feature_set.names):
            raise WearerError(f"{self._subject} returned {len(row)} values for {len(self._feature_set.names)} names")
        return row
