"""The conditions of the household study, and the distortions that they apply."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wearer_models.core.arrays import ArrayMap
from wearer_models.core.channels import COLUMN_INDEX
from wearer_models.core.protocols import Recipe
from wearer_models.core.samples import Samples, concatenate_samples
from wearer_models.evaluation import distortions
from wearer_models.recipes.pipeline import extract_features
from wearer_models.studies.extractors import select_clips

type RandomDistortion = Callable[[Samples, np.random.Generator], Samples]

MAX_HOUSEHOLD_SIZE = 4


def _copy_head_to_controllers(samples: Samples, rng: np.random.Generator) -> Samples:
    has_positions = COLUMN_INDEX["head_px"] in samples.get_tracked_columns()
    return distortions.copy_head_to_controllers(samples) if has_positions else samples


def _offset_controllers(*offset: float) -> RandomDistortion:
    return lambda samples, _: distortions.offset_controllers(samples, np.array(offset))


_CHANNEL_SHIFTS: Mapping[str, RandomDistortion] = {
    "poses updated at about 17 Hz": lambda samples, _: distortions.repeat_poses(samples, 17),
    "head noise of 0.3 mm and 0.3 mrad": lambda samples, rng: distortions.add_head_noise(samples, rng, 0.0003),
    "values rounded to 3 decimals": lambda samples, _: replace(samples, values=samples.values.round(3)),
    "the head extrapolated by 50 ms": lambda samples, _: distortions.extrapolate_head(samples, 0.05),
}
_TRACKING_FAULTS: Mapping[str, RandomDistortion] = {
    "controllers at the head's pose": _copy_head_to_controllers,
    "one identity pose of the head per second": lambda samples, _: distortions.insert_identity_poses(samples, 1),
    "controllers swapped": lambda samples, _: distortions.swap_controllers(samples),
    "controllers pitched by 75 degrees": _offset_controllers(0, 0, 0, np.radians(-75), 0, 0),
    "controllers displaced by 2 m": _offset_controllers(0, -1.2, -1.6, 0, 0, 0),
}
_HEAD_STEPS = "two steps per second of about 2 mm and 2 mrad in the head's pose"
DISTORTIONS: Mapping[str, RandomDistortion] = {
    **_CHANNEL_SHIFTS,
    **_TRACKING_FAULTS,
    _HEAD_STEPS: lambda samples, rng: distortions.add_head_steps(samples, rng, 0.002, 2),
}


class Scenario(NamedTuple):
    """One kind of household. Each round draws its people anew."""

    member_count: int = MAX_HOUSEHOLD_SIZE
    distortion: str | None = None
    """The key in `DISTORTIONS` that applies to all test streams."""
    has_distorted_enrollment: bool = False
    """`distortion` also applies to the first member's enrollment."""
    other_member_count: int = 0
    """Further members, who come from the second dataset and are not tested."""


class Condition(NamedTuple):
    description: str
    scenarios: list[Scenario]


CONDITIONS = {
    "clean": Condition("Households of 1, 1, 2 and 4, as recorded", [Scenario(size) for size in (1, 1, 2, 4)]),
    "shifted": Condition(
        f"Households of 4, enrolled as recorded and tested with one of: {'; '.join(_CHANNEL_SHIFTS)}",
        [Scenario(distortion=name) for name in _CHANNEL_SHIFTS],
    ),
    "faulty": Condition(
        f"The same, with one of: {'; '.join(_TRACKING_FAULTS)}",
        [Scenario(distortion=name) for name in _TRACKING_FAULTS],
    ),
    "mixed": Condition(
        "As shifted, but one member also enrolled with the distortion",
        [Scenario(distortion=name, has_distorted_enrollment=True) for name in _CHANNEL_SHIFTS],
    ),
    "cross_app": Condition(
        "Households of one member from this dataset, whose other people are the impostors, and three from the other",
        [Scenario(1, other_member_count=MAX_HOUSEHOLD_SIZE - 1)] * 2,
    ),
    "unseen": Condition(
        f"As shifted and as mixed, with a distortion that no built-in recipe was fitted with: {_HEAD_STEPS}",
        [Scenario(distortion=_HEAD_STEPS, has_distorted_enrollment=value) for value in (False, True)],
    ),
}


@dataclass(frozen=True)
class ExcerptExtractor:
    """Extracts the features of a recording's first `duration_s`, after applying `DISTORTIONS[distortion]`."""

    recipe: Recipe
    duration_s: float
    distortion: str | None
    seed: int

    def __repr__(self) -> str:
        return repr(("excerpt", self.recipe.feature_key, self.duration_s, self.distortion, self.seed))

    def __call__(self, batches: Iterable[Samples]) -> ArrayMap:
        samples = concatenate_samples(batch for clip in select_clips(batches, self.duration_s, (0,)) for batch in clip)
        if self.distortion and len(samples) > 1:
            samples = DISTORTIONS[self.distortion](samples, np.random.default_rng([self.seed, len(samples)]))
        return extract_features(self.recipe, [samples]).to_arrays()
