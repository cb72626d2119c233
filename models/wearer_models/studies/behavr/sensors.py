"""BehaVR's analyses of the sensors: accuracy by sensor group, clip duration, number of people and feature subset."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from wearer_models.core.channels import FACE_WEIGHTS, TONGUE_WEIGHTS
from wearer_models.evaluation.splits import MIN_CLIP_FRACTION
from wearer_models.studies.behavr.plan import BehavrPlan, filter_by_apps, get_apps
from wearer_models.studies.estimates import Estimate
from wearer_models.studies.experiment import FitSpec
from wearer_models.studies.labels import GROUP_LABELS, format_feature_label
from wearer_models.studies.report import Table
from wearer_models.studies.sensor_groups import select_features
from wearer_models.studies.splits import filter_by_people, get_person_indexes

SINGLE_BLOCK_COLUMN = "One block"
_CLIP_DURATIONS_S = (1, 2, 3, 5, 10, 20, 30, 60, 120, 180)
_PERSON_COUNTS = (2, 5, 10, 15, 20, 50, 100, 200, 500)
_DRAW_COUNT = 3

_ACTION_UNITS = {
    1: "inner_brow_raiser", 2: "outer_brow_raiser", 4: "brow_lowerer", 5: "upper_lid_raiser", 6: "cheek_raiser",
    7: "lid_tightener", 9: "nose_wrinkler", 12: "lip_corner_puller", 14: "dimpler", 15: "lip_corner_depressor",
    16: "lower_lip_depressor", 20: "lip_stretcher", 23: "lip_tightener", 26: "jaw_drop",
}  # fmt: skip


def _get_face_weights(*units: int) -> set[str]:
    return {weight for weight in FACE_WEIGHTS if weight.startswith(tuple(_ACTION_UNITS[unit] for unit in units))}


EMOTION_WEIGHTS = {
    "Happiness": _get_face_weights(6, 12),
    "Surprise": _get_face_weights(1, 2, 5, 26),
    "Anger": _get_face_weights(4, 5, 7, 23),
    "Contempt": _get_face_weights(14) | {"lip_corner_puller_l"},
    "Disgust": _get_face_weights(9, 15, 16),
    "Fear": _get_face_weights(1, 2, 4, 5, 7, 20, 26),
    "Sadness": _get_face_weights(1, 4, 15),
    "All emotions": _get_face_weights(*_ACTION_UNITS),
}
"""The face weights of each emotion's action units, as in the paper's Table 5. They only select a model's columns."""

_ABLATIONS: dict[str, dict[str, Callable[[str], bool]]] = {
    "body": {
        "Headset alone": lambda channel: channel.startswith("head"),
        "Controllers alone": lambda channel: not channel.startswith("head"),
    },
    "eyes": {
        "Without left-right differences": lambda channel: not channel.startswith("eye_difference"),
        "Left-right differences alone": lambda channel: channel.startswith("eye_difference"),
    },
    "hands": {
        "Left hand alone": lambda channel: channel.startswith("left"),
        "Right hand alone": lambda channel: channel.startswith("right"),
    },
}


def analyze_groups(plan: BehavrPlan) -> None:
    method = "One random forest per group, trained on all enrolment. The blocks of the test recordings vote."
    table = plan.add_accuracy_table("groups", "Accuracy of each sensor group", method, "Group", "bars")
    for group in plan.groups:
        fit, row = plan.create_fit(select_features(group)), GROUP_LABELS[group]
        plan.request_accuracy(table, row, SINGLE_BLOCK_COLUMN, plan.create_experiment(fit, clip_duration_s=1))
        plan.request_accuracy_row(table, row, fit)


def analyze_clip_duration(plan: BehavrPlan) -> None:
    method = "As the paper's Figure 8. Test recordings are split into consecutive clips, and each clip is one vote."
    table = plan.add_accuracy_table("seconds", "Accuracy against seconds observed", method, "Seconds", "lines")
    max_duration_s = np.median([recording.duration_s for recording in plan.tests]) / MIN_CLIP_FRACTION
    for group in plan.groups:
        for duration_s in (duration_s for duration_s in _CLIP_DURATIONS_S if duration_s <= max_duration_s):
            experiment = plan.create_experiment(plan.create_fit(select_features(group)), clip_duration_s=duration_s)
            plan.request_accuracy(table, str(duration_s), GROUP_LABELS[group], experiment)


def analyze_person_count(plan: BehavrPlan) -> None:
    title, people = "Accuracy against the number of people", get_person_indexes(plan.enrollment)
    if len(people) < 3:
        plan.report.add_omission(title, "There are only two people.")
        return
    method = f"As the paper's Figure 6, on whole recordings. Each subset of the people is drawn {_DRAW_COUNT} times."
    table = plan.add_accuracy_table("people", title, method, "People", "lines")
    rng = np.random.default_rng(plan.seed)
    for size in (*(size for size in _PERSON_COUNTS if size < len(people)), len(people)):
        subsets = [rng.permutation(people)[:size].tolist() for _ in range(_DRAW_COUNT if size < len(people) else 1)]
        for group in plan.groups:
            experiments = []
            for subset in subsets:
                fit = plan.create_fit(select_features(group), filter_by_people(plan.enrollment, *subset))
                experiments.append(plan.create_experiment(fit, tests=filter_by_people(plan.tests, *subset)))
            plan.request_accuracy(table, str(size), GROUP_LABELS[group], *experiments)


def analyze_top_features(plan: BehavrPlan) -> None:
    method = "As the paper's Figure 9 and Table 10: each feature's fraction of a forest's impurity decrease."
    section = plan.report.add_section("features", "Top features", method)

    def fill_table(table: Table, prefix: str, fit: FitSpec, feature_count: int) -> None:
        for name, importance in plan.rank_features(fit, feature_count).items():
            table.set_estimate(prefix + format_feature_label(name), "Importance", Estimate(100 * importance))

    apps = get_apps(plan.enrollment)
    for group in plan.groups:
        table = section.get_or_add_table(f"{GROUP_LABELS[group]}, all apps", "Feature", "bars")
        fit = plan.request_fit(plan.create_fit(select_features(group)))
        plan.callbacks.append(partial(fill_table, table, "", fit, 10))
        for app in apps if len(apps) > 1 else ():
            if plan.has_enough_people(training := filter_by_apps(plan.enrollment, app)):
                table = section.get_or_add_table(f"{GROUP_LABELS[group]}, each app", "App and feature")
                fit = plan.request_fit(plan.create_fit(select_features(group), training))
                plan.callbacks.append(partial(fill_table, table, f"{app}: ", fit, 3))


def analyze_ablations(plan: BehavrPlan) -> None:
    tables = []
    for group in (group for group in plan.groups if group in _ABLATIONS):
        subsets = {row: select_features(group, channel_filter) for row, channel_filter in _ABLATIONS[group].items()}
        if missing := [row for row, selection in subsets.items() if not plan.is_tracked(selection, plan.enrollment)]:
            plan.report.add_omission(f"Ablation: {missing[0].lower()}", "Fewer than two enrolled people have it.")
            continue
        tables.append(Table(GROUP_LABELS[group], "Features", "bars"))
        for row, selection in {"All": select_features(group), **subsets}.items():
            plan.request_accuracy_row(tables[-1], row, plan.create_fit(selection))
    if tables:
        method = "As the paper's Figure 10: models trained on a subset of a group's features."
        plan.report.add_section("ablations", "Ablations", method).tables = tables


def analyze_emotions(plan: BehavrPlan) -> None:
    title = "Face models of each emotion's action units"
    if "face" not in plan.groups:
        plan.report.add_omission(title, "There is no face data.")
        return
    method = "As the paper's Table 11. An emotion only names a set of face weights: nobody's emotions are inferred."
    table = plan.add_accuracy_table("emotions", title, method, "Weights", "bars")
    all_weights = {*FACE_WEIGHTS, *TONGUE_WEIGHTS}
    controls = {"Other weights": all_weights - EMOTION_WEIGHTS["All emotions"], "All weights": all_weights}
    for row, weights in (EMOTION_WEIGHTS | controls).items():
        selection = select_features("face", {f"face_{weight}" for weight in weights}.__contains__)
        plan.request_accuracy_row(table, row, plan.create_fit(selection))


def analyze_ensembles(plan: BehavrPlan) -> None:
    title = "Ensembles of groups"
    if len(plan.groups) < 2:
        plan.report.add_omission(title, "There is one sensor group.")
        return
    method = "As the paper's Table 13, for every combination: each group's model votes once for each block."
    table = plan.add_accuracy_table("ensembles", title, method, "Groups", "bars")
    for group_count in range(1, len(plan.groups) + 1):
        for groups in combinations(plan.groups, group_count):
            row = " + ".join(GROUP_LABELS[group] for group in groups)
            plan.request_accuracy_row(table, row, *(plan.create_fit(select_features(group)) for group in groups))
