"""What the papers' recipes share: one closed-set classifier per sensor group, and a majority vote over blocks."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from wearer_models.backends.classifier import Classifier, ClassifierConfig
from wearer_models.core.arrays import ArrayMap, BoolArray, Float64Array, IndexArray
from wearer_models.core.decision import Decision
from wearer_models.core.errors import WearerError
from wearer_models.core.features import Features, concatenate_features
from wearer_models.core.protocols import EnrollmentSegment, Identifier, Model, Recipe
from wearer_models.decision.majority import MajorityVote
from wearer_models.recipes.plugins import Plugin
lazy from wearer_models.backends.estimator import EstimatorConfig

_MIN_TRACKED_S = 10.0
"""A person is enrolled with a sensor if it was tracked for this long, or for half of their enrollment."""


@dataclass(frozen=True)
class PaperRecipe(Recipe):
    """A recipe with one feature set per sensor group, named after the group.

    A view is a subset of a group's columns that has its own classifier. The group `body` also has the view `head`, for
    blocks without controllers: imputed controller values would otherwise determine the prediction.
    """

    classifier_kinds: ClassVar[tuple[str, ...]]

    classifier: str | Plugin = "forest"
    """One of `classifier_kinds`, or a scikit-learn classifier."""
    trees: Annotated[int, Meta(ge=1, le=2000)] = 100
    depth: Annotated[int, Meta(ge=0, le=100)] = 0
    vote_s: Annotated[float, Meta(ge=1, le=86400)] = 120.0
    shared_sensors_only: bool = True
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.classifier, Plugin) and self.classifier not in self.classifier_kinds:
            kinds = ", ".join(self.classifier_kinds)
            raise WearerError(f"the recipe {self.name} has no classifier {self.classifier!r}; it has {kinds}")

    @property
    @abstractmethod
    def feature_names(self) -> Mapping[str, Sequence[str]]:
        """The column names, "CHANNEL STATISTIC", of each sensor group in use, in the order of `SENSOR_GROUPS`."""

    def create_classifier_config(self, group: str) -> ClassifierConfig:
        if isinstance(self.classifier, Plugin):
            return EstimatorConfig(str(self.classifier), seed=self.seed, template=self.classifier.value)
        return ClassifierConfig(self.classifier, self.trees, self.depth, seed=self.seed)

    def create_identifier(self, model: PaperModel) -> Identifier:
        return _MajorityIdentifier(model, MajorityVote(model.person_count, self.vote_s))

    def get_usable_masks(self, features: Features) -> dict[str, BoolArray]:
        return {group: features.get_usable_mask(group) for group in self.feature_names}

    def list_views(self) -> list[tuple[str, str, BoolArray, BoolArray]]:
        """Return (view, group, input columns, required columns), by priority. A block needs any required column."""
        views = []
        for group, names in self.feature_names.items():
            every = np.ones(len(names), bool)
            if group == "body":
                head = np.array([name.startswith("head_") for name in names])
                views += [("body", group, every, ~head), ("head", group, head, head)]
            else:
                views.append((group, group, every, every))
        return views

    def fit_model(self, segments: Sequence[EnrollmentSegment]) -> PaperModel:
        features = concatenate_features(segment.features for segment in segments)
        labels = np.concatenate([np.full(len(segment.features), segment.person_index) for segment in segments])
        is_usable = np.any(list(self.get_usable_masks(features).values()), axis=0)
        features, labels = features[is_usable], labels[is_usable]

        classifiers = {}
        for view, group, inputs, required in self.list_views():
            if group not in features.sets:
                continue
            is_tracked = ~np.isnan(features.sets[group]) & inputs
            if self.shared_sensors_only:
                is_tracked &= self._find_shared_columns(is_tracked, labels)
            if (blocks := (is_tracked & required).any(axis=1)).any():
                rows = np.where(is_tracked, features.sets[group], np.nan)[blocks]
                classifiers[view], _ = self.create_classifier_config(group).fit_classifier(rows, labels[blocks])
        if not classifiers:
            raise WearerError(
                "no sensor was tracked for all enrolled people, so the model would only classify which sensors are on; "
                "enroll everyone with the same sensors"
            )
        return PaperModel(self, int(labels.max()) + 1, classifiers)

    def _find_shared_columns(self, is_tracked: BoolArray, labels: IndexArray) -> BoolArray:
        """Return the columns that every person is enrolled with. Any other would count against those who lack it."""
        by_person = (is_tracked[labels == person] for person in np.unique(labels))
        min_count = _MIN_TRACKED_S / self.hop_s
        return np.all([rows.sum(axis=0) >= min(min_count, len(rows) / 2) for rows in by_person], axis=0)

    def restore_model(self, person_count: int, arrays: ArrayMap) -> PaperModel:
        views = dict.fromkeys(key.partition(".")[0] for key in arrays)
        classifiers = {view: Classifier.from_arrays(view, arrays, str(self.classifier)) for view in views}
        return PaperModel(self, person_count, classifiers)


class PaperModel(Model):
    recipe: PaperRecipe

    def __init__(self, recipe: PaperRecipe, person_count: int, classifiers: Mapping[str, Classifier]) -> None:
        self.recipe, self.person_count, self.classifiers = recipe, person_count, classifiers
        self._routes = [
            (group, classifier, classifier.columns[required[classifier.columns]])
            for view, group, _, required in recipe.list_views()
            if (classifier := classifiers.get(view))
        ]

    def to_arrays(self) -> ArrayMap:
        return {key: array for view, c in self.classifiers.items() for key, array in c.to_arrays(view).items()}

    def create_identifier(self) -> Identifier:
        return self.recipe.create_identifier(self)

    def predict_blocks(self, features: Features) -> list[dict[str, Float64Array]]:
        """Return each block's probability per person, by set, from the first view of which it has a required column."""
        predictions: list[dict[str, Float64Array]] = [{} for _ in range(len(features))]
        for group, classifier, required_columns in self._routes:
            if group in features.sets:
                rows = features.sets[group]
                tracked = np.flatnonzero(~np.isnan(rows[:, required_columns]).all(axis=1)).tolist()
                if blocks := [block for block in tracked if group not in predictions[block]]:
                    probabilities = np.zeros((len(blocks), self.person_count))
                    probabilities[:, classifier.person_indexes] = classifier.predict_probabilities(rows[blocks])
                    for block, row in zip(blocks, probabilities, strict=True):
                        predictions[block][group] = row
        return predictions


@dataclass(frozen=True)
class _MajorityIdentifier:
    model: PaperModel
    vote: MajorityVote

    def identify_blocks(self, features: Features) -> list[Decision]:
        decisions = []
        for block, probabilities in enumerate(self.model.predict_blocks(features)):
            if features.headset_off[block]:
                self.vote.clear_votes()
            predictions = {group: (int(row.argmax()), float(row.max())) for group, row in probabilities.items()}
            decisions.append(self.vote.add_block(features.time_s.item(block), predictions))
        return decisions
