"""Per-frame features of the head, the controllers and the gaze.

The live cost is dominated by the number of numpy calls, so each stage processes all parts in one call.
"""

import numpy as np
from numpy.linalg import vecdot

from wearer_models.core.arrays import BoolArray, FloatArray
from wearer_models.core.frames import FAULT_SETS
from wearer_models.features.dynamics import AXIS_COUNT, CrossSpectra
from wearer_models.features.frames import FrameFeatures, MaskedFrames, flag_frames, has_enough_valid_rows
from wearer_models.features.resampling import RATE_HZ
from wearer_models.features.signals import (
    CONTROLLERS,
    DISTANCE_INDEX,
    EYES,
    GAZE,
    HEIGHT,
    LEVER_M,
    MOTION,
    POSTURE,
    TILT,
)

FRAME_ROW_COUNT = RATE_HZ + 1
"""`RATE_HZ` accelerations need one more velocity."""
WINDOW_ROW_COUNT = FRAME_ROW_COUNT + RATE_HZ // 2
"""The head is the most discriminative part, so its spectra are also computed half a frame earlier."""

MIN_ROTATION_RAD, MIN_TRANSLATION_M = 0.0007, 0.0005
"""A device that moves less than this in a frame is stationary."""

MIN_REACH_M, MAX_REACH_M = 0.04, 1.4
"""The range of distances between the head and a controller that is held."""
MAX_CROSSING_M = 0.2
"""The distance by which the left controller may be to the right of the right one."""

_MOTION_UNITS = np.tile(np.repeat([MIN_ROTATION_RAD, MIN_TRANSLATION_M / LEVER_M], 3) * RATE_HZ, 3)
_INTERVAL_COUNT = 4
_DISPLACEMENT_FILTER = np.tri(RATE_HZ).reshape(_INTERVAL_COUNT, -1, RATE_HZ).mean(axis=1)
_DISPLACEMENT_FILTER -= _DISPLACEMENT_FILTER.mean(axis=0)
_FIXATION_RAD_S = 0.3
LOG_SPEED_THRESHOLDS = np.log([0.01, 0.03, 0.1, 0.3, 1.0])


def compute_pose_features(windows: FloatArray) -> tuple[FrameFeatures, BoolArray]:
    """Return the features of `windows` `[frame, WINDOW_ROW_COUNT, signal]`, and the mask of frames with head motion."""
    frames = windows[:, -FRAME_ROW_COUNT:]
    valid = np.isfinite(frames)
    values = np.where(valid, frames, 0.0)
    tracked = has_enough_valid_rows(valid)
    has_position = tracked[:, MOTION][:, 3::AXIS_COUNT]
    has_position[:, 0] &= values[..., MOTION][..., 3:AXIS_COUNT].any(axis=(1, 2))  # A constant is no position.
    is_moving = tracked[:, MOTION][:, ::AXIS_COUNT] & _detect_movement(values[:, 1:, MOTION])
    is_worn = is_moving[:, 0]
    is_held = (is_moving & has_position)[:, 1:] & (is_worn & has_position[:, 0])[:, None]
    posture = _compute_posture(values[..., POSTURE], valid[..., POSTURE])
    is_implausible = is_held & _find_implausible_controllers(posture[:, CONTROLLERS, 0], is_held)
    is_held &= ~is_implausible
    left_eye, right_eye = tracked[:, EYES].T
    has_gaze = left_eye | right_eye

    head = windows[..., MOTION][is_worn, :, :AXIS_COUNT]
    head[~has_position[is_worn, 0], :, 3:] = 0
    sides, indexes = np.nonzero(is_held.T)
    controllers = frames[..., MOTION].reshape(len(frames), FRAME_ROW_COUNT, -1, AXIS_COUNT)[indexes, :, sides + 1]
    gaze = _compute_gaze_motion(frames[has_gaze, :, GAZE], values[..., MOTION][has_gaze, :, :2])
    motions = [head[:, -FRAME_ROW_COUNT:], head[:, :FRAME_ROW_COUNT], controllers, gaze]
    if not any(map(len, motions)):
        return {}, is_worn
    spectra = CrossSpectra(np.concatenate(motions))
    coarse = spectra.compute_coarse_features(slice(2 * len(head), None))
    tilt = posture[:, TILT]

    sets: FrameFeatures = {}
    if len(head):
        newest, earlier = spectra.compute_fine_features(slice(2 * len(head))).reshape(2, len(head), -1)
        averaged = np.where(spectra.is_complete[len(head) : 2 * len(head), None], (newest + earlier) / 2, newest)
        speeds = _compute_speed_distribution(head[:, -RATE_HZ:, :3])
        rows = np.concatenate([averaged, _flatten_rows(tilt[is_worn]), speeds], axis=1)
        sets["head"] = (has_pose := is_worn & has_position[:, 0]), rows[has_position[is_worn, 0]]
        sets["head_turn"] = is_worn & ~has_pose, rows[~has_position[is_worn, 0]]
        sets["height"] = has_pose, posture[has_pose, HEIGHT, 0]
    if (has_fault := is_implausible.any(axis=1)).any():
        sets[FAULT_SETS["implausible_controllers"]] = flag_frames(has_fault)
    if len(indexes):
        relative_pose = posture[:, CONTROLLERS].reshape(len(frames), 2, -1)[indexes, sides]
        terms = _compute_interaction_terms(relative_pose[:, ::2])
        rows = np.concatenate([coarse[: len(indexes)], relative_pose, _flatten_rows(tilt[indexes]), terms], axis=1)
        sets |= {name: (is_held[:, index], rows[sides == index]) for index, name in enumerate(("left", "right"))}
    if len(gaze):
        reflex = _compute_reflex_features(gaze)
        rows = np.concatenate([coarse[len(indexes) :], _flatten_rows(posture[has_gaze, GAZE]), reflex], axis=1)
        sets["eyes"] = (binocular := left_eye & right_eye), rows[binocular[has_gaze]]
        sets["one_eye"] = left_eye ^ right_eye, rows[~binocular[has_gaze]]
    return sets, is_worn


def _flatten_rows(values: FloatArray) -> FloatArray:
    return values.reshape(len(values), -1)


def _find_implausible_controllers(relative_poses: FloatArray, is_held: BoolArray) -> BoolArray:
    """Return `[frame, side]`: whether a controller is inside the head, out of reach, or swapped with the other."""
    relative_poses = relative_poses.reshape(len(relative_poses), 2, -1)
    distance_m, lateral_m = relative_poses[..., DISTANCE_INDEX], relative_poses[..., 0]
    is_swapped = is_held.all(axis=1) & (lateral_m[:, 0] - lateral_m[:, 1] > MAX_CROSSING_M)
    return np.asarray((distance_m < MIN_REACH_M) | (distance_m > MAX_REACH_M) | is_swapped[:, None])


def _detect_movement(motion: FloatArray) -> BoolArray:
    """Return, per frame and device, whether `motion` `[frame, row, MOTION]` exceeds the tracking noise."""
    increments = motion / _MOTION_UNITS
    displacements, jitter = _DISPLACEMENT_FILTER @ increments, increments[:, 1:] - increments[:, :-1]
    excess_variance = vecdot(displacements.mT, displacements.mT) / _INTERVAL_COUNT
    excess_variance -= vecdot(jitter.mT, jitter.mT) / (8 * RATE_HZ)
    return np.asarray(excess_variance.reshape(len(motion), -1, AXIS_COUNT).sum(axis=-1) > 1)


def _compute_posture(values: FloatArray, valid: BoolArray) -> FloatArray:
    """Return `[frame, signal, 2]`: the mean and log standard deviation of the `valid` entries of `values`."""
    valid_count = np.maximum(valid.sum(axis=1), 1)
    posture = np.empty((*valid_count.shape, 2))
    posture[..., 0] = values.sum(axis=1) / valid_count
    deviations = (values - posture[:, None, :, 0]) * valid
    posture[..., 1] = np.log(np.sqrt(vecdot(deviations.mT, deviations.mT) / valid_count) + 1e-4)
    return posture


def _compute_speed_distribution(angular_velocity: FloatArray) -> FloatArray:
    """Return a smoothed fraction of the frame in which the angular speed exceeds each of five thresholds."""
    masked = MaskedFrames(angular_velocity)
    log_speed = np.log(vecdot(masked.values, masked.values) + 1e-6)[..., None] / 2
    return masked.compute_mean(np.tanh(log_speed - LOG_SPEED_THRESHOLDS))


def _compute_interaction_terms(relative_pose: FloatArray) -> FloatArray:
    """Return the products of a controller's offset from the head with itself and with the up vector in its axes."""
    return _flatten_rows(relative_pose[:, 0:12:4, None] * relative_pose[:, None, [0, 4, 8, 5, 6, 7]])


def _compute_gaze_motion(gaze: FloatArray, head_velocity: FloatArray) -> FloatArray:
    motion = np.empty((*gaze.shape[:2], AXIS_COUNT))
    motion[:, 0], motion[:, 1:, :4], motion[..., 4:] = np.nan, (gaze[:, 1:] - gaze[:, :-1]) * RATE_HZ, head_velocity
    return motion


def _compute_reflex_features(motion: FloatArray) -> FloatArray:
    """Return the gain, slip and skew of the vestibulo-ocular reflex, which counter-rotates the eyes in fixations."""
    masked = MaskedFrames(motion[:, 1:])
    eye, head = masked.values[..., :2], masked.values[..., 4:]
    slip, square = eye + head, eye * eye
    fixation = 1 / (1 + np.asarray(vecdot(slip, slip))[..., None] / _FIXATION_RAD_S**2)
    terms = [head * fixation * eye, head * fixation * head, np.abs(slip) * fixation, square * eye, square, fixation]
    sums = masked.compute_mean(np.concatenate(terms, axis=-1))
    gain, skew = sums[:, :2] / (sums[:, 2:4] + 1e-3), np.arcsinh(sums[:, 6:8] / (sums[:, 8:10] + 1e-9) ** 1.5)
    return np.concatenate([gain, np.log(sums[:, 4:6] + 1e-3), skew, sums[:, 10:]], axis=1)
