"""BehaVR's comparisons of methods: block division, classifiers and their hyperparameters (appendix E)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import fmean

import numpy as np
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import StandardScaler
lazy from sklearn.svm import SVC

from wearer_models.backends.classifier import ClassifierConfig, FeatureMatrix, Scorer
from wearer_models.backends.estimator import EstimatorScorer
from wearer_models.core.arrays import Float64Array, IndexArray
from wearer_models.core.protocols import MAX_BLOCK_S, MIN_HOP_S, Recipe
from wearer_models.recipes.behavr import BehavrRecipe
from wearer_models.studies.behavr.plan import BehavrPlan, filter_by_apps
from wearer_models.studies.executor import StudyRecording
from wearer_models.studies.experiment import Experiment, FitSpec, RecipeSelector
from wearer_models.studies.labels import GROUP_LABELS
from wearer_models.studies.report import Table
from wearer_models.studies.sensor_groups import DEFAULT_VARIANT, select_features
from wearer_models.studies.splits import filter_by_people, get_person_indexes, hold_out_parts, partition_ranges

BLOCK_RATIOS = (0.1, 0.2, 0.5, 1, 2)
PAPER_SEARCH_PERSON_COUNT = 7
"""The number of people in the paper's preliminary experiments."""
CANDIDATE_COUNT = 5
FOLD_COUNT = 5
_CLASSIFIER_LABELS = {"forest": "Random forest", "xgboost": "XGBoost", "svm": "SVM"}


@dataclass(frozen=True)
class SvmConfig(ClassifierConfig):
    """An SVM with an RBF kernel on standardized columns. No recipe uses it, so it is never serialized."""

    penalty: float = 1.0

    def fit_scorer(self, rows: FeatureMatrix, labels: IndexArray) -> tuple[Scorer, Float64Array]:
        estimator = make_pipeline(StandardScaler(), SVC(C=self.penalty)).fit(rows, labels)
        return EstimatorScorer(self.kind, estimator, len(estimator.classes_)), np.zeros(rows.shape[1])


def create_fixed_amount_recipe(app_durations_s: Mapping[str, float], ratio: float, recording: StudyRecording) -> Recipe:
    """Return a recipe that splits `recording` into `ratio` blocks per second of its app's mean duration."""
    block_count = max(1, int(ratio * int(app_durations_s[recording.app])))
    block_s = float(np.clip(recording.duration_s / block_count, MIN_HOP_S, MAX_BLOCK_S))
    return BehavrRecipe(block_s=block_s, hop_s=block_s)


def analyze_block_division(plan: BehavrPlan) -> None:
    means_s = {app: fmean(item.duration_s for item in filter_by_apps(plan.recordings, app)) for app in plan.apps}
    variants: dict[str, RecipeSelector] = {"Fixed length, 2 s": lambda _: BehavrRecipe(block_s=2.0, hop_s=2.0)}
    for ratio in BLOCK_RATIOS:
        variants[f"Fixed amount, r = {ratio}"] = partial(create_fixed_amount_recipe, means_s, ratio)
    plan.load_features("Computing features for other block lengths", variants)
    method = (
        "As the paper's Figure 7, on whole recordings. A fixed amount splits each recording of an app into r blocks "
        "per second of that app's mean duration. It needs the duration in advance, so the daemon cannot use it."
    )
    table = plan.add_accuracy_table("blocks", "Fixed block length against fixed block amount", method, "Blocks", "bars")
    for variant, group in product((DEFAULT_VARIANT, *variants), plan.groups):
        fit = plan.create_fit(select_features(group, variant=variant))
        plan.request_accuracy(table, variant, GROUP_LABELS[group], plan.create_experiment(fit))


def _create_untuned_config(kind: str, group: str, seed: int) -> ClassifierConfig:
    max_feature_count = BehavrRecipe().create_classifier_config(group).max_feature_count
    return (SvmConfig if kind == "svm" else ClassifierConfig)(kind, max_feature_count=max_feature_count, seed=seed)


def _format_hyperparameters(config: ClassifierConfig) -> str:
    if isinstance(config, SvmConfig):
        return f"C = {config.penalty:g}"
    return f"{config.tree_count} trees of depth {config.max_depth}"


def _generate_candidates(config: ClassifierConfig) -> list[ClassifierConfig]:
    if isinstance(config, SvmConfig):
        return [replace(config, penalty=10.0**exponent) for exponent in range(-1, CANDIDATE_COUNT - 1)]
    rng = np.random.default_rng(config.seed)
    counts, depths = rng.integers(50, 201, CANDIDATE_COUNT).tolist(), rng.integers(1, 21, CANDIDATE_COUNT).tolist()
    return [replace(config, tree_count=count, max_depth=depth) for count, depth in zip(counts, depths, strict=True)]


def search_hyperparameters(plan: BehavrPlan, person_count: int) -> None:
    """Set `plan.tuned_configs` by cross-validation within the enrollment of `person_count` random people."""
    people = np.random.default_rng(plan.seed).permutation(get_person_indexes(plan.enrollment))[:person_count].tolist()
    ranges = plan.get_ranges(DEFAULT_VARIANT, filter_by_people(plan.enrollment, *people))
    partitions = [partition_ranges([blocks], FOLD_COUNT) for blocks in ranges]
    folds = [hold_out_parts(partitions, [fold_index] * len(partitions)) for fold_index in range(FOLD_COUNT)]
    scores, candidates = Table("Scores", "Hyperparameters"), {}
    for kind, group in product(_CLASSIFIER_LABELS, plan.groups):
        candidates[kind, group] = _generate_candidates(_create_untuned_config(kind, group, plan.seed))
        selection = select_features(group)
        for config in candidates[kind, group]:
            experiments = [Experiment((FitSpec(selection, config, training),), votes, 1) for training, votes in folds]
            plan.request_accuracy(scores, repr(config), group, *experiments)
    plan.run_experiments("Searching for hyperparameters")
    plan.search_person_count = len(people)
    for (kind, group), configs in candidates.items():
        estimates = [scores.estimates.get((repr(config), group)) for config in configs]
        plan.tuned_configs[kind, group] = configs[int(np.argmax([item.value if item else 0 for item in estimates]))]


def analyze_classifiers(plan: BehavrPlan) -> None:
    method = (
        f"As the paper's Table 9. {CANDIDATE_COUNT} draws of 50-200 trees and a depth of 1-20 (for the SVM, "
        f"{CANDIDATE_COUNT} values of C) were compared by {FOLD_COUNT}-fold cross-validation over contiguous parts of "
        f"the enrolment of {plan.search_person_count} people. The best was then trained on everyone. The search used "
        "no test recording."
    )
    section = plan.report.add_section("classifiers", "Random forest, XGBoost and SVM", method)
    for group in plan.groups:
        table = section.get_or_add_table(GROUP_LABELS[group], "Classifier", "bars")
        configs = {"Random forest, untuned": _create_untuned_config("forest", group, plan.seed)}
        for kind, label in _CLASSIFIER_LABELS.items():
            config = plan.tuned_configs[kind, group]
            configs[f"{label}, {_format_hyperparameters(config)}"] = config
        for row, config in configs.items():
            plan.request_accuracy_row(table, row, plan.create_fit(select_features(group), config=config))
