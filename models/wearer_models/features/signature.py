"""The default recipe's featurizer: one feature set per part, in the layout of `core.frames`.

The identifier combines frames into blocks, so neither the model nor the rate at which evidence accumulates depends on
`block_s` or `hop_s`.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wearer_models.core.arrays import Float32Array, FloatArray
from wearer_models.core.channels import HANDS
from wearer_models.core.features import Features, concatenate_features
from wearer_models.core.frames import FAULT_SETS, FRAME_S, STATIONARY_SET, count_frames_per_step
from wearer_models.core.protocols import Featurizer
from wearer_models.core.steps import Step
from wearer_models.features.expression import WEIGHT_COLUMNS, compute_face_features
from wearer_models.features.frames import FrameFeatures, SlidingWindows, flag_frames
from wearer_models.features.hand_shape import JOINT_COLUMNS, compute_hand_features
from wearer_models.features.poses import WINDOW_ROW_COUNT, compute_pose_features
from wearer_models.features.resampling import MAX_GAP_S, RATE_HZ, ROTATIONS, TRACK_COLUMNS, Resampler, is_rotation
from wearer_models.features.signals import MOTION, compute_signals

SLOW_RATE_HZ = 10
"""The sampling rate for hands and face, which every source reaches."""

_SLOW_COLUMNS = np.concatenate([JOINT_COLUMNS.ravel(), WEIGHT_COLUMNS, TRACK_COLUMNS[:, ROTATIONS.start]])
_JOINTS, _WEIGHTS, _HEAD = slice(JOINT_COLUMNS.size), slice(JOINT_COLUMNS.size, -4), slice(-4, None)
_BATCH_FRAME_COUNT = 64
_MIN_TRACKED_FRACTION = 0.85


class SignatureFeaturizer(Featurizer):
    """Computes frame features with steps of `hop_s` seconds. No feature spans a break or a missing step."""

    version = 3

    def __init__(self, hop_s: float) -> None:
        super().__init__(float(hop_s))
        self._hop_s = hop_s
        self._state = _SegmentState(hop_s)
        self._previous_end_s = -math.inf

    def extract_features(self, steps: Sequence[Step]) -> Features:
        segment_starts = set()
        for index, step in enumerate(steps):
            if step.after_break or step.start_s > self._previous_end_s + self._hop_s / 2:
                segment_starts.add(index)
            self._previous_end_s = -math.inf if step.headset_off else step.end_s
        batch_starts = range(0, len(steps), max(_BATCH_FRAME_COUNT // count_frames_per_step(self._hop_s), 1))
        tables = []
        for start, stop in pairwise(sorted({*batch_starts, *segment_starts, len(steps)})):
            if start in segment_starts:
                self._state = _SegmentState(self._hop_s)
            # Lost tracking propagates as NaN, and is masked when a frame is aggregated.
            with np.errstate(all="ignore"):
                sets = {} if steps[start].headset_off else self._state.compute_sets(steps[start:stop])
            tables.append(Features.from_steps(steps[start:stop], sets))
        return tables[0] if len(tables) == 1 else concatenate_features(tables)


class _SegmentState:
    """The resampling and windowing state of one contiguous sequence of steps."""

    def __init__(self, hop_s: float) -> None:
        self._times, self._frames = _create_grid(hop_s, RATE_HZ, WINDOW_ROW_COUNT)
        self._slow_times, self._slow_frames = _create_grid(hop_s, SLOW_RATE_HZ, round(SLOW_RATE_HZ * FRAME_S))
        self._resampler = Resampler()
        self._last_pose: FloatArray = np.full((*TRACK_COLUMNS.shape, 1), np.nan)

    def compute_sets(self, steps: Sequence[Step]) -> dict[str, Float32Array]:
        grid = np.array([step.start_s - MAX_GAP_S for step in steps])[:, None] + self._times
        poses = np.concatenate([self._last_pose, self._resampler.resample_steps(steps, grid.ravel())], axis=-1)
        self._last_pose = poses[..., -1:].copy()
        windows = self._frames.add_rows(compute_signals(poses))
        results, is_worn = compute_pose_features(windows)
        slow = self._slow_frames.add_rows(np.concatenate([self._sample_nearest(step) for step in steps], dtype=float))
        results |= _compute_slow_features(slow)

        # A tracked head without movement is a headset that is not worn. An untracked head excludes no other part.
        stationary = ~is_worn
        if stationary.any():
            stationary &= is_rotation(np.abs(slow[..., _HEAD]).sum(axis=-1)).mean(axis=1) > _MIN_TRACKED_FRACTION
            results = {name: (mask & ~stationary, rows[~stationary[mask]]) for name, (mask, rows) in results.items()}
            results[STATIONARY_SET] = flag_frames(stationary)
            # The pose does change, but too seldom to be interpolated.
            has_gaps = np.isnan(windows[:, -RATE_HZ:, MOTION.start]).mean(axis=1) > 0.5
            has_changed = np.ptp(np.abs(slow[..., _HEAD]), axis=1).any(axis=1)
            results[FAULT_SETS["low_rate"]] = flag_frames(stationary & has_gaps & has_changed)
        sets = {}
        for name, (usable, rows) in results.items():
            if len(rows) == len(usable):
                sets[name] = rows.astype(np.float32).reshape(len(steps), -1)
            elif len(rows):
                sets[name] = np.full((len(steps), len(usable) // len(steps) * rows.shape[1]), np.nan, np.float32)
                sets[name].reshape(len(usable), -1)[usable] = rows
        return sets

    def _sample_nearest(self, step: Step) -> Float32Array:
        times = step.start_s + self._slow_times
        rows = np.minimum(step.time.searchsorted(times), len(step.time) - 1)
        selected = step.values.take(rows, axis=0).take(_SLOW_COLUMNS, axis=1)
        selected[np.abs(step.time[rows] - times) > MAX_GAP_S] = np.nan
        return selected


def _create_grid(hop_s: float, rate_hz: int, window_row_count: int) -> tuple[FloatArray, SlidingWindows]:
    """Return the grid times within one step at about `rate_hz`, and the windows that form frames from them."""
    frame_count = count_frames_per_step(hop_s)
    row_count = round(hop_s / frame_count * rate_hz)
    times = (np.arange(row_count * frame_count) + 0.5) * (hop_s / frame_count / row_count)
    return times, SlidingWindows(row_count, window_row_count)


def _compute_slow_features(frames: FloatArray) -> FrameFeatures:
    joints, weights = frames[..., _JOINTS].reshape(*frames.shape[:2], *JOINT_COLUMNS.shape), frames[..., _WEIGHTS]
    results: FrameFeatures = {}
    if not np.isnan(joints[..., 1, 0]).all():
        usable, rows = compute_hand_features(np.concatenate([joints[:, :, 0], joints[:, :, 1]]))
        left, right = usable.reshape(len(HANDS), -1)
        results = {HANDS[0]: (left, rows[: left.sum()]), HANDS[1]: (right, rows[left.sum() :])}
    if not np.isnan(weights[..., 0]).all():
        results["face"] = compute_face_features(weights)
    return results
