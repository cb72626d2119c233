"""Upgrades a stored model to the current format. The papers' recipes have not changed.

The default and online models of formats 1 and 2 hold, per feature set, enough to recover each person's mean features.
Those become templates of the current backend. Retraining from the recordings gives better ones.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wearer_models.core.arrays import ArrayMap, FloatArray, add_key_prefix, select_key_prefix
from wearer_models.core.frames import AUXILIARY_SETS, HEAD_SETS
lazy from wearer_models.backends.moments import Moments
lazy from wearer_models.backends.template_backend import enroll_frames
lazy from wearer_models.population.model import POPULATION_NAMES, load_population

MODEL_FORMAT_VERSION = 3
_MIGRATED_RECIPES = ("default", "online")
_OLD_ACTIVITY_COUNT = 4
_SYNTHETIC_FRAME_COUNT = 256


def migrate_recipe_settings(recipe_name: str, settings: Mapping[str, Any], format_version: int) -> dict[str, Any]:
    """Return `settings` without the `population` of formats 1 and 2, whose constants no longer exist."""
    is_outdated = format_version < 3 and recipe_name in _MIGRATED_RECIPES
    return {key: value for key, value in settings.items() if not (is_outdated and key == "population")}


def migrate_model_arrays(recipe_name: str, arrays: ArrayMap, format_version: int) -> ArrayMap:
    """Return `arrays`, stored by the recipe `recipe_name` in `format_version`, in `MODEL_FORMAT_VERSION`."""
    if format_version >= 3 or recipe_name not in _MIGRATED_RECIPES:
        return arrays
    population = load_population(POPULATION_NAMES[0])
    migrated = add_key_prefix("population", population.to_arrays()) | {"height.counts": arrays["height.counts"]}
    for name in (*HEAD_SETS, *AUXILIARY_SETS):
        if not (old := select_key_prefix(name, arrays)):
            continue
        counts, means, covariance = _read_online_moments(old) if recipe_name == "online" else _read_gallery(old)
        # Frames with the recovered means and covariance stand in for the enrollment.
        variances, axes = np.linalg.eigh(covariance)
        noise = np.random.default_rng(0).normal(size=(_SYNTHETIC_FRAME_COUNT // 2, len(variances)))
        residuals = np.concatenate([noise, -noise]) * np.sqrt(variances.clip(0)) @ axes.T
        moments: dict[str, Moments] = {}
        for person_index in np.flatnonzero(counts).tolist():
            enroll_frames(moments, population, name, person_index, means[person_index] + residuals)
        for key, own in moments.items():
            own = own.resize(len(counts))
            migrated |= add_key_prefix(key, own.reweight(counts * own.counts / _SYNTHETIC_FRAME_COUNT).to_arrays())
    return migrated


def _read_online_moments(old: ArrayMap) -> tuple[FloatArray, FloatArray, FloatArray]:
    return old["frames"], old["means"], old["scatter"]


def _read_gallery(old: ArrayMap) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Invert the projection, which scaled frames to a length near 1 and made their variation nearly white."""
    counts, inverse = old["products"][:, 0, 0], np.linalg.inv(old["projection"][:, :-_OLD_ACTIVITY_COUNT])
    means = old["centre"] + old["sums"][:, 0] / np.maximum(counts, 1)[:, None] @ inverse
    return counts, means, inverse.T @ inverse / len(inverse)
