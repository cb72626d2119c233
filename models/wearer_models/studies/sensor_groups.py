"""Experiments with one classifier per sensor group on BehaVR's features, for the `behavr` and `privacy` studies."""

from collections.abc import Callable, Iterable

import numpy as np

from wearer_models.backends.classifier import ClassifierConfig
from wearer_models.core.channels import SENSOR_GROUPS
from wearer_models.features.behavr import FEATURE_NAMES
from wearer_models.recipes.behavr import BehavrRecipe
from wearer_models.studies.executor import StudyExecutor, StudyRecording
from wearer_models.studies.experiment import Experiment, ExperimentPlan, FeatureSelection, FitSpec
from wearer_models.studies.labels import GROUP_LABELS
from wearer_models.studies.report import StudyReport
from wearer_models.studies.splits import split_recordings

type Recordings = Iterable[StudyRecording]

DEFAULT_VARIANT = "Fixed length, 1 s"


def select_features(
    group: str, channel_filter: Callable[[str], bool] = bool, variant: str = DEFAULT_VARIANT
) -> FeatureSelection:
    """Select the features of `group` whose channel satisfies `channel_filter`."""
    columns = (index for index, name in enumerate(FEATURE_NAMES[group]) if channel_filter(name.split()[0]))
    return FeatureSelection(variant, group, tuple(columns))


class SensorGroupPlan(ExperimentPlan):
    """Splits the recordings, loads their features, and adds an omission to `report` for each untracked group."""

    def __init__(self, executor: StudyExecutor, report: StudyReport) -> None:
        super().__init__(executor)
        self.report, self.recordings, self.seed = report, executor.recordings, executor.seed
        self.enrollment, self.tests = split_recordings(executor.recordings)
        recipe = BehavrRecipe(seed=executor.seed)
        self.load_features("Computing features", {DEFAULT_VARIANT: lambda _: recipe})
        self.groups = [group for group in SENSOR_GROUPS if self.is_tracked(select_features(group), self.enrollment)]
        for group in (group for group in SENSOR_GROUPS if group not in self.groups):
            report.add_omission(GROUP_LABELS[group], "Fewer than two enrolled people have data of this sensor group.")
        self.configs = {group: recipe.create_classifier_config(group) for group in self.groups}

    def create_fit(
        self, selection: FeatureSelection, training: Recordings | None = None, config: ClassifierConfig | None = None
    ) -> FitSpec:
        """Specify a classifier. `training` defaults to all enrollment, which gives the paper's universal model."""
        ranges = self.get_ranges(selection.variant, self.enrollment if training is None else training)
        return FitSpec(selection, config or self.configs[selection.group], ranges)

    def create_experiment(
        self, *fits: FitSpec, tests: Recordings | None = None, clip_duration_s: float | None = None
    ) -> Experiment:
        """Specify one vote per recording, or per clip, of `tests`, which defaults to all test recordings."""
        ranges = self.get_ranges(fits[0].selection.variant, self.tests if tests is None else tests)
        return Experiment(fits, tuple((blocks,) for blocks in ranges), clip_duration_s)

    def rank_features(self, fit: FitSpec, feature_count: int) -> dict[str, float]:
        """Return the `feature_count` largest nonzero importances of `fit` by feature name, in descending order."""
        gains, (_, group, columns) = self.get_importances(fit), fit.selection
        order = np.argsort(-gains, kind="stable")[:feature_count]
        return {FEATURE_NAMES[group][columns[index]]: float(gains[index]) for index in order if gains[index] > 0}
