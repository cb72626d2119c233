"""The papers' preprocessing: converts the raw samples of one part in one step to readings for statistics."""

import numpy as np

from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import DEVICES, EYES, HANDS, PARTS, POSE, POSITION, ROTATION

type Readings = Float32Array
"""One row per channel, one column per sample. A row is either all finite or all NaN."""

MAX_READING = 1e6
"""Larger values are corrupt, and their squares could overflow."""


def read_part(values: Float32Array, part: str) -> Readings | None:
    """Return the readings of `part` from a step's `values`, or None if the part is absent or frozen.

    Quaternions are normalized, with w >= 0. Invalid values are filled by `fill_missing_values`.
    """
    raw = values[:, PARTS[part].columns]
    valid = np.abs(raw) < MAX_READING
    if not valid.any():
        return None
    readings = np.array(raw.T, order="C")
    readings[~valid.T] = np.nan
    monitored = readings
    if part in EYES:
        _normalize_quaternions(readings.reshape(1, len(ROTATION), -1))
    elif part in DEVICES or part in HANDS:
        poses = readings.reshape(-1, len(POSE), len(raw))
        _normalize_quaternions(poses[:, len(POSITION) :])
        if part != "head":
            # A controller or hand that lost tracking repeats its last position, while its rotation may still change.
            monitored = poses[:, : len(POSITION)]
    fill_missing_values(readings)
    may_be_constant = part in ("ipd", "tongue") or part.endswith("_velocity")
    frozen = not may_be_constant and len(raw) > 1 and _is_constant(monitored)
    return None if frozen or np.isnan(readings[:, 0]).all() else readings


def fill_missing_values(readings: Readings) -> None:
    """Forward-fill the NaN of each row of `readings` in place, and back-fill leading NaN."""
    missing = np.isnan(readings)
    if missing.any():
        sources = np.where(missing, missing.argmin(axis=1)[:, None], np.arange(readings.shape[1]))
        readings[:] = np.take_along_axis(readings, np.maximum.accumulate(sources, axis=1), axis=1)


def stack_readings(parts: list[Readings | None], widths: list[int]) -> Readings | None:
    """Stack `parts` vertically, with `widths[i]` rows of NaN for a missing part. Return None if all are missing."""
    sample_count = next((part.shape[1] for part in parts if part is not None), None)
    if sample_count is None:
        return None
    pairs = zip(parts, widths, strict=True)
    return np.concatenate([np.full((n, sample_count), np.nan, np.float32) if p is None else p for p, n in pairs])


def _is_constant(readings: Readings) -> bool:
    """Return whether `readings` has a tracked channel and every tracked channel is constant."""
    return bool(np.fmax.reduce(np.abs(readings - readings[..., :1]), axis=None) == 0)


def _normalize_quaternions(quaternions: Readings) -> None:
    length = np.sqrt(np.square(quaternions).sum(axis=1, keepdims=True))
    length[length < 0.5] = np.nan
    quaternions /= np.copysign(length, quaternions[:, 3:])
