"""The grid of Moore et al.: devices, representations, positions or velocities, classifiers and pairs of sessions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from statistics import fmean
from typing import NamedTuple

import numpy as np

from wearer_models.backends.classifier import ClassifierConfig
from wearer_models.core.channels import DEVICES
from wearer_models.core.features import Features
from wearer_models.features.moore import REPRESENTATIONS, get_feature_names
from wearer_models.recipes.moore import MooreRecipe
from wearer_models.studies.estimates import Estimate
from wearer_models.studies.executor import StudyExecutor
from wearer_models.studies.experiment import Experiment, ExperimentPlan, FeatureSelection, FitSpec
from wearer_models.studies.report import Section, StudyReport, Table
from wearer_models.studies.splits import filter_by_people, get_person_indexes, hold_out_parts, partition_ranges

DEVICE_SETS = ("head+dominant+off", "head+dominant", "head+off", "dominant+off", "head", "dominant", "off")
REPRESENTATION_SETS = ("position+euler", "position+quaternion", "position+6d", "position", "euler", "quaternion", "6d")
MOTIONS = ("position", "velocity")
SESSION_PAIRS = ("aa", "bb", "ab", "ba")
SUB_SESSION_COUNT = 10
PAPER_SHUFFLE_COUNT = 20

_DEFAULT_REPRESENTATION = "position+6d"
_MAX_SMALL_DATASET_BLOCKS = 1500
_TRAINING_BLOCK_BUDGET = 9000
"""The default slice chooses the shuffle count so that one condition trains on about this many blocks in total."""

# The controllers of left-handed people are swapped on loading, so the right columns always hold the dominant hand.
_DEVICE_BY_ROLE = {"head": "head", "dominant": "right", "off": "left"}
_FEATURE_NAMES = get_feature_names(DEVICES, list(REPRESENTATIONS))
_CLASSIFIER_LABELS = {"forest": "Random forest", "boosting": "Gradient boosting", "knn": "kNN"}
_TERM_LABELS = {"dominant": "Dominant hand", "off": "Off hand", "6d": "6D"}


class Condition(NamedTuple):
    """One point of the grid. The field names are the command line options."""

    classifier: str
    motion: str
    sessions: str
    devices: str
    representation: str

    @property
    def is_within_session(self) -> bool:
        return self.sessions[0] == self.sessions[1]

    @property
    def sessions_label(self) -> str:
        return " → ".join(self.sessions.upper())

    @property
    def cell(self) -> tuple[str, str]:
        return _format_label(self.devices), _format_label(self.representation)


_AXIS_VALUES = (MooreRecipe.classifier_kinds, MOTIONS, SESSION_PAIRS, DEVICE_SETS, REPRESENTATION_SETS)
AXIS_CHOICES = dict(zip(Condition._fields, _AXIS_VALUES, strict=True))


@dataclass(frozen=True)
class MooreStudy:
    grid: Mapping[str, Sequence[str]] | None = None
    """The choices along some axes; the other axes are complete. None selects the default slice."""
    shuffle_count: int | None = None

    def run(self, executor: StudyExecutor) -> StudyReport:
        report, plan = StudyReport("Devices and representations, after Moore et al."), _GridPlan(executor)
        conditions = [Condition(*choices) for choices in product(*{**AXIS_CHOICES, **(self.grid or {})}.values())]
        shuffle_count = PAPER_SHUFFLE_COUNT
        if self.grid is None:
            block_count = sum(blocks.stop for blocks in plan.get_ranges("position", plan.sessions["a"]))
            conditions = [condition for condition in conditions if _is_in_default_slice(condition, block_count)]
            shuffle_count = int(np.clip(_TRAINING_BLOCK_BUDGET // max(block_count, 1), 2, PAPER_SHUFFLE_COUNT))
        shuffle_count = self.shuffle_count or shuffle_count

        tables: dict[Condition, Table] = {}
        sections: dict[tuple[str, bool], Section] = {}
        for condition in plan.filter_supported_conditions(conditions, report):
            if (key := (condition.motion, condition.is_within_session)) not in sections:
                sections[key] = report.add_section(*_describe_section(*key, shuffle_count))
            title = f"{_CLASSIFIER_LABELS[condition.classifier]}, {condition.sessions_label}"
            table = tables[condition] = sections[key].get_or_add_table(title, "Devices", "heat")
            table.column_order = list(map(_format_label, REPRESENTATION_SETS))
            plan.request_accuracy(table, *condition.cell, *plan.create_experiments(condition, shuffle_count))
        plan.run_experiments("Fitting the grid")

        estimates = {key: estimate for key, table in tables.items() if (estimate := table.estimates.get(key.cell))}
        coverage = f"This is {len(estimates)} of the grid's {prod(map(len, _AXIS_VALUES))} conditions."
        report.summary = [*_summarize_estimates(estimates), coverage]
        if estimates:
            report.sections.insert(0, _create_overview(estimates))
        return report.remove_empty_sections()


class _GridPlan(ExperimentPlan):
    """Loads all representations once per motion. Session "a" is the enrollment, and "b" as many test recordings."""

    def __init__(self, executor: StudyExecutor) -> None:
        super().__init__(executor)
        recipe = MooreRecipe(representation=",".join(REPRESENTATIONS))
        variants = {"position": lambda _: recipe, "velocity": lambda _: replace(recipe, derivative=True)}
        self.load_features("Computing features", variants)
        for motion in MOTIONS:
            pairs = zip(executor.recordings, self.features[motion], strict=True)
            self.features[motion] = [_swap_hands(rows) if item.is_left_handed else rows for item, rows in pairs]

        enrollment = [recording for recording in executor.recordings if not recording.is_test]
        self._tests = [recording for recording in executor.recordings if recording.is_test]
        self.sessions = {"a": enrollment, "b": []}
        for index in get_person_indexes(enrollment):
            self.sessions["b"] += filter_by_people(self._tests, index)[: len(filter_by_people(enrollment, index))]

    def filter_supported_conditions(self, conditions: list[Condition], report: StudyReport) -> list[Condition]:
        """Return the `conditions` that the recordings support, and add omissions to `report` for the others."""
        if len(get_person_indexes(self.sessions["b"])) < 2:
            report.add_omission("Session B, and between sessions", "Fewer than two people have a second recording.")
            conditions = [condition for condition in conditions if condition.sessions == "aa"]
        for device, form in product(_DEVICE_BY_ROLE, ("position", "quaternion")):
            if not self.is_tracked(_select_features("position", device, form), self.sessions["a"]):
                forms = {form} if form == "position" else {*REPRESENTATIONS} - {"position"}
                quantity = form if form == "position" else "rotation"
                report.add_omission(f"{_format_label(device)}: {quantity}", "It was tracked for fewer than two people.")
                conditions = [
                    item
                    for item in conditions
                    if device not in item.devices.split("+") or forms.isdisjoint(item.representation.split("+"))
                ]
        return conditions

    def create_experiments(self, condition: Condition, shuffle_count: int) -> list[Experiment]:
        """Return one experiment between sessions, or `shuffle_count` experiments within a session."""
        selection = _select_features(condition.motion, condition.devices, condition.representation)
        config = ClassifierConfig(condition.classifier, seed=self._executor.seed)
        session = self.sessions[condition.sessions[0]]
        if condition.is_within_session:
            partitions = [
                partition_ranges(self.get_ranges(condition.motion, filter_by_people(session, index)), SUB_SESSION_COUNT)
                for index in get_person_indexes(session)
            ]
            # Reseeding gives every condition the same shuffles.
            rng = np.random.default_rng(config.seed)
            draws = rng.integers(SUB_SESSION_COUNT, size=(shuffle_count, len(partitions)))
            folds = [hold_out_parts(partitions, held_out_indexes) for held_out_indexes in draws.tolist()]
        else:
            tests = self.get_ranges(condition.motion, self._tests if condition.sessions == "ab" else self.sessions["a"])
            folds = [(self.get_ranges(condition.motion, session), tuple((blocks,) for blocks in tests))]
        return [Experiment((FitSpec(selection, config, training_ranges),), votes) for training_ranges, votes in folds]


def _swap_hands(features: Features) -> Features:
    order = [_FEATURE_NAMES.index(name) for name in get_feature_names(("head", "right", "left"), list(REPRESENTATIONS))]
    return replace(features, sets={group: rows[:, order] for group, rows in features.sets.items()})


def _select_features(motion: str, devices: str, representation: str) -> FeatureSelection:
    names = get_feature_names([_DEVICE_BY_ROLE[role] for role in devices.split("+")], representation.split("+"))
    return FeatureSelection(motion, "body", tuple(map(_FEATURE_NAMES.index, names)))


def _is_in_default_slice(condition: Condition, block_count: int) -> bool:
    is_inexpensive = block_count <= _MAX_SMALL_DATASET_BLOCKS or condition.devices == "head"
    has_all_columns = is_inexpensive and not condition.is_within_session
    return condition.classifier == "forest" and (has_all_columns or condition.representation == _DEFAULT_REPRESENTATION)


def _format_label(choice: str) -> str:
    return " + ".join(_TERM_LABELS.get(term, term.capitalize()) for term in choice.split("+"))


def _describe_section(motion: str, is_within_session: bool, shuffle_count: int) -> tuple[str, str, str]:
    """Return the name, title and method of the section for one of the paper's four experiments."""
    scope = "within" if is_within_session else "between"
    number = 4 + 4 * MOTIONS.index(motion) + 2 * (not is_within_session)
    method = (
        f"Each person's session is split into {SUB_SESSION_COUNT} contiguous parts. One random part is the test vote, "
        f"and the others are the training data. This is repeated {shuffle_count} times (paper: {PAPER_SHUFFLE_COUNT})."
        if is_within_session
        else "One session is the training data, and each recording of the other is one vote of all its blocks."
    )
    sessions = "A is a person's enrolment. B is as many of their test recordings, but A → B tests all of them."
    title = f"{'Positions' if motion == 'position' else 'Velocities'}, {scope} sessions"
    return f"{motion}_{scope}", title, f"As the paper's Tables {number} and {number + 1}. {method} {sessions}"


def _create_overview(estimates: dict[Condition, Estimate]) -> Section:
    column = min((item.representation for item in estimates), key=(_DEFAULT_REPRESENTATION, *REPRESENTATION_SETS).index)
    section = Section("overview", "Device sets side by side", f"The column {_format_label(column)} of each table.")
    for condition, estimate in estimates.items():
        if condition.representation == column:
            title = f"{_CLASSIFIER_LABELS[condition.classifier]}, {condition.motion}"
            table = section.get_or_add_table(title, "Devices", "bars")
            table.set_estimate(_format_label(condition.devices), condition.sessions_label, estimate)
    return section


def _summarize_estimates(estimates: dict[Condition, Estimate]) -> list[str]:
    """Name the best device set of each section, by its mean over the conditions that all device sets have."""
    lines = []
    for section_key in product(MOTIONS, (True, False)):
        conditions = [item for item in estimates if (item.motion, item.is_within_session) == section_key]
        device_sets = list(dict.fromkeys(item.devices for item in conditions))
        common = [item for item in conditions if all(item._replace(devices=name) in estimates for name in device_sets)]
        if common:
            means = {name: fmean(estimates[key].value for key in common if key.devices == name) for name in device_sets}
            best = max(device_sets, key=lambda name: means[name])
            suffix = f"; the head alone {means['head']:.1f}%" if best != "head" and "head" in means else ""
            title, label = _describe_section(*section_key, 0)[1], _format_label(best).lower()
            lines.append(f"{title}: the best device set is {label}, with {means[best]:.1f}%{suffix}.")
    return lines
