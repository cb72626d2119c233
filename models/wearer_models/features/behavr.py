"""BehaVR's four feature sets, one for each sensor group (Jarin et al., section 4.1.3)."""

from collections.abc import Sequence

import numpy as np

from wearer_models.core.channels import EYES, HANDS, PARTS, ROTATION
from wearer_models.core.features import Features
from wearer_models.core.steps import Step
from wearer_models.features.readings import Readings, read_part, stack_readings
from wearer_models.features.statistics import STATISTICS, StatisticsFeaturizer, get_statistic_names

_BODY = ("head", "left", "left_velocity", "right", "right_velocity")
_FACE = ("face", "tongue")
# The paper omits qz, because the eyes do not roll.
_GAZE = ("qx", "qy", "qw")
_GAZE_ROWS = [ROTATION.index(axis) for axis in _GAZE]


def _get_channels(parts: Sequence[str]) -> list[str]:
    return [channel for part in parts for channel in PARTS[part].channels]


def _count_channels(parts: Sequence[str]) -> list[int]:
    return [len(PARTS[part].channels) for part in parts]


_EYE_STATISTICS = get_statistic_names(f"{eye}_{axis}" for eye in (*EYES, "eye_difference") for axis in _GAZE)
FEATURE_NAMES = {
    "body": get_statistic_names(_get_channels(_BODY)),
    "eyes": (*_EYE_STATISTICS, "ipd mean"),
    "hands": get_statistic_names(_get_channels(HANDS)),
    "face": get_statistic_names(_get_channels(_FACE)),
}
"""The column names of each feature set, as "CHANNEL STATISTIC"."""
_EYE_COLUMNS = [*range(len(_EYE_STATISTICS)), len(_EYE_STATISTICS) + STATISTICS.index("mean")]


def _read_body(step: Step) -> Readings | None:
    parts = [read_part(step.values, "head")]
    for controller in ("left", "right"):
        pose = read_part(step.values, controller)
        parts += [pose, None if pose is None else read_part(step.values, f"{controller}_velocity")]
    return stack_readings(parts, _count_channels(_BODY))


def _read_eyes(step: Step) -> Readings | None:
    gazes = [read_part(step.values, eye) for eye in EYES]
    gaze_rows = stack_readings([None if gaze is None else gaze[_GAZE_ROWS] for gaze in gazes], [len(_GAZE)] * 2)
    if gaze_rows is None:
        return None
    left, right = np.split(gaze_rows, 2)
    return stack_readings([gaze_rows, left - right, read_part(step.values, "ipd")], [len(gaze_rows), len(_GAZE), 1])


def _read_hands(step: Step) -> Readings | None:
    return stack_readings([read_part(step.values, hand) for hand in HANDS], _count_channels(HANDS))


def _read_face(step: Step) -> Readings | None:
    face = read_part(step.values, "face")
    return None if face is None else stack_readings([face, read_part(step.values, "tongue")], _count_channels(_FACE))


_READERS = {"body": _read_body, "eyes": _read_eyes, "hands": _read_hands, "face": _read_face}


class BehavrFeaturizer(StatisticsFeaturizer):
    """Computes one feature set per sensor group in `groups`, with the columns of `FEATURE_NAMES`."""

    def __init__(self, block_s: float, hop_s: float, groups: Sequence[str]) -> None:
        super().__init__(block_s, hop_s, {group: _READERS[group] for group in groups})

    def extract_features(self, steps: Sequence[Step]) -> Features:
        sets = super().extract_features(steps).sets
        return Features.from_steps(steps, {**sets, "eyes": sets["eyes"][:, _EYE_COLUMNS]} if "eyes" in sets else sets)
