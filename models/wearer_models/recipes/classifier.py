"""The recipe `classifier`: any feature set with any classifier, and a score for every person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from wearer_models.core.arrays import BoolArray
from wearer_models.core.errors import WearerError
from wearer_models.core.features import Features
from wearer_models.core.protocols import Featurizer, Identifier, Recipe
from wearer_models.decision.pooling import PoolingIdentifier, get_sensor_group
from wearer_models.features.feature_set import FeatureSet, FeatureSetFeaturizer
from wearer_models.recipes.behavr import BehavrRecipe
from wearer_models.recipes.feature_table import get_feature_names
from wearer_models.recipes.moore import MooreRecipe
from wearer_models.recipes.papers import PaperModel, PaperRecipe
from wearer_models.recipes.plugins import Plugin
lazy from wearer_models.recipes.default import DefaultRecipe


@dataclass(frozen=True)
class ClassifierRecipe(PaperRecipe):
    name = "classifier"
    classifier_kinds = ("forest", "xgboost", "boosting", "knn")
    feature_kinds: ClassVar[tuple[str, ...]] = ("default", "behavr", "moore")

    features: str | Plugin = "default"
    """The recipe whose features are used, or a `FeatureSet`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features not in self.feature_kinds and not isinstance(getattr(self.features, "value", 0), FeatureSet):
            raise WearerError(f"features={self.features} is not a FeatureSet or one of {', '.join(self.feature_kinds)}")

    def _create_source_recipe(self) -> Recipe:
        recipe_types = {"default": DefaultRecipe, "behavr": BehavrRecipe, "moore": MooreRecipe}
        recipe: Recipe = recipe_types[str(self.features)](self.block_s, self.hop_s)
        return recipe

    @property
    def feature_names(self) -> Mapping[str, Sequence[str]]:
        if isinstance(self.features, Plugin):
            return {self.features.value.group: self.features.value.names}
        return get_feature_names(self._create_source_recipe())

    @property
    def feature_key(self) -> str:
        return super().feature_key + (f" {self.features!r}" if isinstance(self.features, Plugin) else "")

    @property
    def feature_version(self) -> int:
        return int(self.features.value.version) if isinstance(self.features, Plugin) else super().feature_version

    def create_featurizer(self) -> Featurizer:
        if isinstance(self.features, Plugin):
            return FeatureSetFeaturizer(self.block_s, self.hop_s, self.features.value, str(self.features))
        return self._create_source_recipe().create_featurizer()

    def get_usable_masks(self, features: Features) -> dict[str, BoolArray]:
        masks: dict[str, BoolArray] = {}
        for set_name, mask in super().get_usable_masks(features).items():
            group = get_sensor_group(set_name)
            masks[group] = mask | masks.get(group, False)
        return masks

    def create_identifier(self, model: PaperModel) -> Identifier:
        return PoolingIdentifier(model.predict_blocks, model.person_count, self.vote_s)
