"""The default recipe: movement signatures, a pretrained population model, and a decision that can reject impostors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wearer_models.backends.height import BIN_COUNT, compute_histogram
from wearer_models.backends.moments import Moments, compute_moving_averages, pad_people
from wearer_models.backends.ranking import RANKING_SETS
from wearer_models.backends.template_backend import TemplateBackend, enroll_frames
from wearer_models.core.arrays import ArrayMap, BoolArray, FloatArray, add_key_prefix, select_key_prefix
from wearer_models.core.channels import SENSOR_GROUPS
from wearer_models.core.errors import WearerError
from wearer_models.core.features import Features
from wearer_models.core.frames import (
    AUXILIARY_SETS,
    FRAME_S,
    GROUP_BY_FEATURE_SET,
    HEAD_SETS,
    HEIGHT_SET,
    get_usable_frames,
)
from wearer_models.core.protocols import EnrollmentSegment, Featurizer, Identifier, Model, Recipe
from wearer_models.decision.open_set import OpenSetIdentifier
from wearer_models.features.signature import SignatureFeaturizer
from wearer_models.population.model import POPULATION_NAMES, PopulationModel, load_population

TEMPLATE_SETS = (*HEAD_SETS, *AUXILIARY_SETS)


@dataclass(frozen=True)
class DefaultModel(Model):
    recipe: DefaultRecipe
    person_count: int
    population: PopulationModel
    """Stored with the model, so that a new release's does not change its decisions."""
    moments: Mapping[str, Moments]
    """By feature set. The head has those of its embedded frames, and those for `Ranker`."""
    heights: FloatArray
    """`[person, bin]`."""

    @cached_property
    def backend(self) -> TemplateBackend:
        """Computed on first use, because most models during an enrollment are replaced before they are used."""
        return TemplateBackend(self.population, self.moments, self.heights, self.recipe.hop_s)

    def create_identifier(self) -> Identifier:
        return OpenSetIdentifier(self.recipe, self.backend)

    def to_arrays(self) -> ArrayMap:
        arrays = add_key_prefix("population", self.population.to_arrays()) | {f"{HEIGHT_SET}.counts": self.heights}
        for name, moments in self.moments.items():
            arrays |= add_key_prefix(name, moments.to_arrays())
        return arrays


@dataclass(frozen=True)
class DefaultRecipe(Recipe):
    name = "default"
    is_open_set = True
    smooth_frames = staticmethod(compute_moving_averages)

    population: str = POPULATION_NAMES[0]
    """The bundled population model. An evaluation on one of its datasets must choose the model without that one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population not in POPULATION_NAMES:
            raise WearerError(f"the setting population takes {', '.join(POPULATION_NAMES)}, not {self.population!r}")

    def create_featurizer(self) -> Featurizer:
        return SignatureFeaturizer(self.hop_s)

    def get_usable_masks(self, features: Features) -> dict[str, BoolArray]:
        masks = {group: np.zeros(len(features), bool) for group in SENSOR_GROUPS}
        for name in TEMPLATE_SETS:
            masks[GROUP_BY_FEATURE_SET[name]] |= features.get_usable_mask(name)
        return masks

    def fit_model(self, segments: Iterable[EnrollmentSegment]) -> Model:
        empty = DefaultModel(self, 0, load_population(self.population), {}, np.zeros((0, BIN_COUNT)))
        return self.extend_model(empty, (), segments)

    def extend_model(
        self, model: Model, known_segments: Iterable[EnrollmentSegment], new_segments: Iterable[EnrollmentSegment]
    ) -> Model:
        """Iterate once over `new_segments`. The statistics are additive, so `known_segments` is not read."""
        assert isinstance(model, DefaultModel)
        heights = model.heights.copy()
        moments = {name: own.resize(len(heights)) for name, own in model.moments.items()}
        for segment in new_segments:
            person_index, features = segment.person_index, segment.features
            if person_index >= len(heights):
                heights = pad_people(heights, person_index + 1)
            heights[person_index] += compute_histogram(self._select_frames(features, HEIGHT_SET))
            for name in TEMPLATE_SETS:
                if len(frames := self._select_frames(features, name)):
                    enroll_frames(moments, model.population, name, person_index, frames, self.smooth_frames)
        moments = {name: own.resize(len(heights)) for name, own in moments.items()}
        return DefaultModel(self, len(heights), model.population, moments, heights)

    def restore_model(self, person_count: int, arrays: ArrayMap) -> Model:
        population = PopulationModel.from_arrays(select_key_prefix("population", arrays))
        names = *TEMPLATE_SETS, *RANKING_SETS.values()
        moments = {name: Moments.from_arrays(own) for name in names if (own := select_key_prefix(name, arrays))}
        return DefaultModel(self, person_count, population, moments, arrays[f"{HEIGHT_SET}.counts"])

    def _select_frames(self, features: Features, set_name: str) -> FloatArray:
        """Return the usable frames of `set_name`, decimated to about one per second so that they do not overlap."""
        indexes, frames = get_usable_frames(features, set_name, self.hop_s)
        if self.hop_s < FRAME_S:
            return frames[np.round(features.time_s[indexes] / self.hop_s) % round(FRAME_S / self.hop_s) == 0]
        return frames
