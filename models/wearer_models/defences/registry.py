"""Creates defences from specifications such as "lowpass=2", "lowpass=4+precision=0.01" and "module:attribute=1,2"."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from operator import add
from typing import NamedTuple

import numpy as np

from wearer_models.core.channels import PARTS, SENSOR_GROUPS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, validate_samples
from wearer_models.defences import filters
from wearer_models.defences.defence import Defence, FilterFactory, SampleFilter
from wearer_models.recipes.plugins import compute_code_digest, load_plugin

ENTRY_POINT_GROUP = "wearer.defences"
_MAX_SWEEP_LENGTH = 100


class _Builtin(NamedTuple):
    factory: FilterFactory[float]
    default_strength: float
    min_strength: float
    max_strength: float
    unit: str


_BUILTINS = {
    "height": _Builtin(filters.create_height_jitter_filter, 0.05, 0, 1, "metres"),
    "height-offset": _Builtin(filters.create_height_offset_filter, 0.05, 0, 1, "metres"),
    "height-fixed": _Builtin(filters.create_fixed_height_filter, 1.6, 0, 3, "metres"),
    "lowpass": _Builtin(filters.create_lowpass_filter, 2, 0.01, 1000, "hertz"),
    "spectral": _Builtin(filters.create_spectral_noise_filter, 0.01, 0, 1, "metres"),
    "rate": _Builtin(filters.create_rate_filter, 5, 0.01, 1000, "hertz"),
    "precision": _Builtin(filters.create_precision_filter, 0.01, 1e-9, 1, "metres"),
    "velocities": _Builtin(filters.create_velocity_filter, 2, 0.01, 1000, "seconds"),
}
_WITHHELD_PARTS: Mapping[str, tuple[str, ...]] = {
    "no-controllers": ("left", "left_velocity", "right", "right_velocity"),
    **{f"no-{group}": tuple(name for name, part in PARTS.items() if part.group == group) for group in SENSOR_GROUPS},
}


def create_defence(specification: str) -> Defence:
    """Return the defence of `specification`, which must have at most one strength per stage."""
    defence, *others = create_sweep(specification).values()
    if others:
        raise WearerError(f"the defence {specification!r} has several strengths; give one, with a decimal point")
    return defence


def create_sweep(specification: str) -> dict[str, Defence]:
    """Return one defence for each combination of the strengths in `specification`, by its own specification.

    >>> list(create_sweep("Lowpass=1e+1,2 + precision"))
    ['lowpass=10+precision=0.01', 'lowpass=2+precision=0.01']
    """
    stages = [_create_stages(text) for text in re.split(r"\+(?![\d.])", specification)]
    if math.prod(map(len, stages)) > _MAX_SWEEP_LENGTH:
        raise WearerError(f"a defence may have at most {_MAX_SWEEP_LENGTH} combinations of strengths")
    combinations = zip(product(*stages), product(*(stage.values() for stage in stages)), strict=True)
    return {"+".join(labels): reduce(add, defences) for labels, defences in combinations}


def _create_stages(text: str) -> dict[str, Defence]:
    name, separator, values = map(str.strip, text.partition("="))
    if parts := _WITHHELD_PARTS.get(name.lower()):
        if separator:
            raise WearerError(f"the defence {name} takes no strength")
        return {name.lower(): Defence.from_builtin(filters.create_withholding_filter, parts)}
    try:
        strengths = [float(value) for value in values.split(",")] if separator else []
    except ValueError:
        strengths = [math.nan]
    if not all(map(math.isfinite, strengths)):
        raise WearerError(f"the strength of the defence {name} must be a number without a unit, not {values!r}")
    if builtin := _BUILTINS.get(name.lower()):
        factory, default, minimum, maximum, unit = builtin
        if not all(minimum <= strength <= maximum for strength in strengths):
            raise WearerError(f"the defence {name} takes {minimum:g} to {maximum:g} {unit}, not {values}")
        return {f"{name.lower()}={s:.12g}": Defence.from_builtin(factory, float(s)) for s in strengths or [default]}
    plugin = load_plugin("defence", ENTRY_POINT_GROUP, name, [*_BUILTINS, *_WITHHELD_PARTS])
    return {f"{name}={s:.12g}": create_plugin_defence(name, plugin, s) for s in strengths or [1.0]}


def create_plugin_defence(name: str, factory: FilterFactory[float], strength: float) -> Defence:
    """Return the defence of a user's `factory`. Its key changes with the code, and its errors mention `name`."""
    if not callable(factory):
        raise WearerError(f"the defence {name} must be a function of (strength, rng), not {type(factory).__name__}")
    stage = partial(_create_checked_filter, name, factory, strength)
    return Defence(repr((name, strength, compute_code_digest(factory))), (stage,))


def _create_checked_filter(
    name: str, factory: FilterFactory[float], strength: float, rng: np.random.Generator
) -> SampleFilter:
    plugin_filter: SampleFilter | None = None

    def filter_batch(batch: Samples) -> Samples:
        nonlocal plugin_filter
        try:
            plugin_filter = plugin_filter or factory(strength, rng)
            result = plugin_filter(replace(batch, time=batch.time.copy(), values=batch.values.copy()))
            if not isinstance(result, Samples) or len(result) != len(batch):
                raise WearerError(
                    "its filter must return Samples with as many rows; repeat a row or use NaN to hide it"
                )
            return validate_samples(result)
        except Exception as error:
            raise WearerError(f"the defence {name} failed: {type(error).__name__}: {error}") from error

    return filter_batch
