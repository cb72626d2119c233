"""The method of BehaVR (Jarin et al.): statistics of raw readings, and one classifier per sensor group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from wearer_models.backends.classifier import ClassifierConfig
from wearer_models.core.channels import SENSOR_GROUPS
from wearer_models.core.protocols import Featurizer
from wearer_models.features.behavr import FEATURE_NAMES, BehavrFeaturizer
from wearer_models.recipes.papers import PaperRecipe
from wearer_models.recipes.settings import parse_choices


@dataclass(frozen=True)
class BehavrRecipe(PaperRecipe):
    name = "behavr"
    classifier_kinds = ("forest", "xgboost")

    groups: str = ",".join(SENSOR_GROUPS)
    hand_features: Annotated[int, Meta(ge=1, le=len(FEATURE_NAMES["hands"]))] = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_choices("groups", self.groups, SENSOR_GROUPS)

    @property
    def feature_names(self) -> Mapping[str, Sequence[str]]:
        return {group: FEATURE_NAMES[group] for group in parse_choices("groups", self.groups, SENSOR_GROUPS)}

    def create_featurizer(self) -> Featurizer:
        return BehavrFeaturizer(self.block_s, self.hop_s, list(self.feature_names))

    def create_classifier_config(self, group: str) -> ClassifierConfig:
        config = super().create_classifier_config(group)
        return replace(config, max_feature_count=self.hand_features) if group == "hands" else config
