"""The method of Moore et al.: statistics of the poses of selected devices, or of their time derivative."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from wearer_models.backends.classifier import ClassifierConfig
from wearer_models.core.channels import DEVICES
from wearer_models.core.protocols import Featurizer
from wearer_models.features.moore import REPRESENTATIONS, MooreFeaturizer, get_feature_names
from wearer_models.recipes.papers import PaperRecipe
from wearer_models.recipes.settings import parse_choices


@dataclass(frozen=True)
class MooreRecipe(PaperRecipe):
    name = "moore"
    classifier_kinds = ("forest", "boosting", "knn")

    devices: str = ",".join(DEVICES)
    representation: str = "position,6d"
    derivative: bool = False
    neighbours: Annotated[int, Meta(ge=1, le=100)] = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._parse_inputs()

    def _parse_inputs(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        devices = parse_choices("devices", self.devices, DEVICES)
        return devices, parse_choices("representation", self.representation, REPRESENTATIONS)

    @property
    def feature_names(self) -> Mapping[str, Sequence[str]]:
        return {"body": get_feature_names(*self._parse_inputs())}

    def create_featurizer(self) -> Featurizer:
        return MooreFeaturizer(self.block_s, self.hop_s, *self._parse_inputs(), self.derivative)

    def create_classifier_config(self, group: str) -> ClassifierConfig:
        return replace(super().create_classifier_config(group), neighbor_count=self.neighbours)
