"""Measures what a defence changes, and by how much."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import tee

import numpy as np

from wearer_models.core.arrays import ArrayMap, BoolArray
from wearer_models.core.channels import CHANNEL_COUNT, DEVICES
from wearer_models.core.samples import Samples
from wearer_models.defences.defence import Defence
from wearer_models.defences.filters import get_part_columns
from wearer_models.defences.signals import (
    FACE_COLUMNS,
    POSITION_COLUMNS,
    ROTATION_COLUMNS,
    mask_invalid_values,
    normalize_quaternions,
)
from wearer_models.studies.estimates import Estimate, estimate_ratio
from wearer_models.studies.executor import StudyExecutor

WITHHELD_VALUES = "Values withheld"
POSITION_ERROR, ROTATION_ERROR, FACE_ERROR = "Position error", "Rotation error", "Face weight error"
TOLERANCES = {POSITION_ERROR: Estimate(2, "cm"), ROTATION_ERROR: Estimate(2, "deg"), FACE_ERROR: Estimate(5, "points")}
_QUANTITIES = {
    POSITION_ERROR: (POSITION_COLUMNS, 100),
    ROTATION_ERROR: (ROTATION_COLUMNS, 180 / np.pi),
    FACE_ERROR: (FACE_COLUMNS, 100),
}
"""The columns of each part, and the factor that converts their error to the unit of `TOLERANCES`."""
_MIN_CHANGE = 1e-5
"""Smaller differences are rounding errors."""
_MAX_RECORDING_COUNT = 100


@dataclass(frozen=True)
class Distortion:
    """The masks have one element per channel. `is_withheld` means in most of the samples in which it is tracked."""

    estimates: Mapping[str, Estimate]
    is_tracked: BoolArray
    is_withheld: BoolArray
    is_altered: BoolArray

    @property
    def is_tolerable(self) -> bool:
        """Whether the devices' poses are still shared, and all errors are within `TOLERANCES`."""
        errors = ((self.estimates[name], limit) for name, limit in TOLERANCES.items() if name in self.estimates)
        has_poses = not self.is_withheld[list(get_part_columns(*DEVICES))].any()
        return has_poses and all(error.value <= limit.value for error, limit in errors)


@dataclass(frozen=True)
class DistortionExtractor:
    """Compares a recording with its transformation by `defence`.

    "counts" has the numbers of tracked, withheld and altered values per channel. Each other array is
    `(sum_of_squared_errors, value_count)`.
    """

    defence: Defence
    seed: tuple[int, ...]

    def __call__(self, batches: Iterable[Samples]) -> ArrayMap:
        sums = {name: np.zeros((2, len(columns))) for name, (columns, _) in _QUANTITIES.items()}
        counts, (originals, inputs) = np.zeros((3, CHANNEL_COUNT)), tee(filter(None, batches))
        for pair in zip(originals, self.defence.transform_batches(inputs, self.seed), strict=True):
            original, shared = (mask_invalid_values(batch.values) for batch in pair)
            is_tracked, is_altered = ~np.isnan(original), np.abs(original - shared) > _MIN_CHANGE
            for name, (columns, _) in _QUANTITIES.items():
                present = np.flatnonzero(is_tracked[:, columns[:, 0]].any(axis=0))
                before, after = (values[:, columns[present]].astype(float) for values in (original, shared))
                if name == ROTATION_ERROR:
                    cosines = (normalize_quaternions(before) * normalize_quaternions(after)).sum(axis=2)
                    errors = 2 * np.arccos(np.minimum(np.abs(cosines), 1))
                    is_altered[:, columns[present]] = errors[..., None] > _MIN_CHANGE
                else:
                    errors = np.linalg.norm(before - after, axis=2)
                sums[name][:, present] += [np.nansum(errors**2, axis=0), (~np.isnan(errors)).sum(axis=0)]
            counts += [mask.sum(axis=0) for mask in (is_tracked, is_tracked & np.isnan(shared), is_altered)]
        # Unmodified parts are excluded, because they would dilute the error of the modified parts.
        totals = {name: total[:, total[0] > _MIN_CHANGE**2 * total[1]].sum(axis=1) for name, total in sums.items()}
        return {"counts": counts, **totals}


def measure_distortions(executor: StudyExecutor, defences: Sequence[Defence]) -> dict[Defence | None, Distortion]:
    """Return the distortion of each of `defences`, over a random sample of the recordings."""
    seed = executor.seed
    indexes = np.random.default_rng(seed).permutation(len(executor.recordings))[:_MAX_RECORDING_COUNT]
    recordings = [executor.recordings[index] for index in indexes.tolist()]
    jobs = [(item, DistortionExtractor(defence, (seed, item.index))) for defence in defences for item in recordings]
    loaders = iter(executor.run_extractors("Measuring distortion", jobs))
    return {
        defence: _pool_results([(item.person_index, next(loaders)()) for item in recordings], seed)
        for defence in defences
    }


def _pool_results(results: Sequence[tuple[int, ArrayMap]], seed: int) -> Distortion:
    tracked_counts, withheld_counts, altered_counts = np.sum([result["counts"] for _, result in results], axis=0)
    estimates: dict[str, Estimate | None] = {}
    if withheld_counts.any():
        outcomes = ((person, result["counts"][1].sum(), result["counts"][0].sum()) for person, result in results)
        estimates[WITHHELD_VALUES] = estimate_ratio(outcomes, seed)
    for name, (_, scale) in _QUANTITIES.items():
        outcomes = ((person, scale**2 * result[name][0], result[name][1]) for person, result in results)
        estimates[name] = estimate_ratio(outcomes, seed, TOLERANCES[name].unit, np.sqrt)
    defined = {name: estimate for name, estimate in estimates.items() if estimate}
    return Distortion(defined, tracked_counts > 0, withheld_counts > tracked_counts / 2, altered_counts > 0)
