"""The column names of `SignatureFeaturizer`, as "SET_SIGNAL STATISTIC". `docs/api.md` explains the statistics."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from wearer_models.core.channels import HANDS, JOINTS
from wearer_models.core.frames import count_frames_per_step
from wearer_models.features.dynamics import COARSE_BANDS_HZ, FINE_BANDS_HZ
from wearer_models.features.expression import LEFT_INDEXES, WEIGHT_NAMES
from wearer_models.features.hand_shape import ABDUCTIONS, BONES, FLEXIONS
from wearer_models.features.poses import LOG_SPEED_THRESHOLDS

_DEVICE_AXES = ("wx", "wy", "wz", "vx", "vy", "vz")
_GAZE_ANGLES = ("pitch", "yaw", "pitch_difference", "yaw_difference")
_DIRECTIONS = ("right", "up", "back")
_RELATIVE_POSE = (
    *(f"{vector}_{direction}" for direction in _DIRECTIONS for vector in ("offset", "x_axis", "y_axis", "z_axis")),
    "distance",
    *(f"offset_in_{frame}_{axis}" for frame in ("controller", "head") for axis in "xyz"),
)


def _name_spectra(axes: Sequence[str], bands_hz: Sequence[float], statistic: str, has_diagonal: bool) -> Iterator[str]:
    bands = [*(f"{band_hz:g}hz" for band_hz in bands_hz), "velocity"]
    for band, (row, first), (column, second) in product(bands, enumerate(axes), enumerate(axes)):
        if column > row or (column == row and has_diagonal):
            yield f"{first}*{second} {statistic}_{band}_real"
        if column > row and band != "velocity":
            yield f"{first}*{second} {statistic}_{band}_imag"
    yield from (f"{axis} log_power_{band}" for band in bands for axis in axes)
    yield from (f"{axis} log_magnitude_{order}" for order in ("velocity", "acceleration") for axis in axes)


def _name_posture(signals: Sequence[str]) -> list[str]:
    return [f"{signal} {statistic}" for signal in signals for statistic in ("mean", "log_std")]


def _name_head() -> Iterator[str]:
    yield from _name_spectra(_DEVICE_AXES, FINE_BANDS_HZ, "log_spectrum", has_diagonal=True)
    yield from _name_posture(("roll", "pitch"))
    yield from (f"angular_speed above_{threshold:.2g}" for threshold in map(math.exp, LOG_SPEED_THRESHOLDS))


def _name_controller() -> Iterator[str]:
    yield from _name_spectra(_DEVICE_AXES, COARSE_BANDS_HZ, "coherence", has_diagonal=False)
    yield from _name_posture((*_RELATIVE_POSE, "head_roll", "head_pitch"))
    offsets, up_components = _RELATIVE_POSE[0:12:4], _RELATIVE_POSE[5:8]
    yield from (f"{first}*{second} product" for first, second in product(offsets, offsets + up_components))


def _name_eyes() -> Iterator[str]:
    yield from _name_spectra((*_GAZE_ANGLES, "head_wx", "head_wy"), COARSE_BANDS_HZ, "coherence", has_diagonal=False)
    yield from _name_posture(_GAZE_ANGLES)
    yield from (f"{angle} {name}" for name in ("reflex_gain", "log_reflex_slip", "skew") for angle in _GAZE_ANGLES[:2])
    yield "fixation fraction"


def _name_hand() -> Iterator[str]:
    bones = [JOINTS[tip] for _, tip in BONES]
    angles = [f"{bones[first]}_flexion" for first, _ in FLEXIONS]
    angles += [f"{bones[first]}_abduction" for first, _ in ABDUCTIONS]
    yield from (f"{angle} mean" for angle in angles)
    yield from (f"{bone} log_length" for bone in bones)
    yield from (f"{angle} {statistic}" for statistic in ("log_deviation", "log_change") for angle in angles)


def _name_face() -> Iterator[str]:
    yield from (f"{weight} sqrt_min" for weight in WEIGHT_NAMES)
    yield from (f"{WEIGHT_NAMES[index].removesuffix('_l')} asymmetry" for index in LEFT_INDEXES)
    yield from (f"{weight} {statistic}" for statistic in ("log_range", "log_change") for weight in WEIGHT_NAMES)


_NAME_GENERATORS = {
    **dict.fromkeys(("head", "head_turn"), _name_head),
    **dict.fromkeys(("left", "right"), _name_controller),
    **dict.fromkeys(("eyes", "one_eye"), _name_eyes),
    **dict.fromkeys(HANDS, _name_hand),
    "face": _name_face,
}


def get_signature_names(hop_s: float) -> dict[str, list[str]]:
    """Return the column names of each feature set. If a step has several frames, each name ends with its number."""
    names = {name: [f"{name}_{column}" for column in generate()] for name, generate in _NAME_GENERATORS.items()}
    names["height"] = ["head_py mean"]
    frame_count = count_frames_per_step(hop_s)
    suffixes = [f" frame{number}" for number in range(1, frame_count + 1)] if frame_count > 1 else [""]
    return {name: [column + suffix for suffix in suffixes for column in columns] for name, columns in names.items()}
