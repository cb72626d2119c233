"""The built-in filter factories. Their results do not depend on how a recording is split into batches."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from wearer_models.core.arrays import Float32Array, Float64Array, IndexArray
from wearer_models.core.channels import CHANNEL_COUNT, COLUMN_INDEX, DEVICES, PARTS
from wearer_models.core.clock import StreamClock
from wearer_models.core.quaternions import align_quaternion_signs, conjugate_quaternions, multiply_quaternions
from wearer_models.core.samples import Samples, create_untracked_values
from wearer_models.defences.defence import SampleFilter
from wearer_models.defences.signals import (
    ROTATION_COLUMNS,
    compute_intervals,
    mask_invalid_values,
    normalize_quaternions,
    solve_recurrence,
)

_REST_POSITIONS_M = {"head": (0, 1.6, 0), "left": (-0.2, 1.1, -0.3), "right": (0.2, 1.1, -0.3)}
_MAX_INTERVAL_S = 0.25
_NOISE_BAND_EDGES_HZ = np.array([[1.0], [3.0], [9.0], [27.0]])
_NOISE_QUALITY_FACTOR = 2.0


def get_part_columns(*parts: str) -> tuple[int, ...]:
    return tuple(column for part in parts for column in range(CHANNEL_COUNT)[PARTS[part].columns])


_POSE_COLUMNS = list(get_part_columns(*DEVICES))
_VELOCITY_COLUMNS = list(get_part_columns(*(f"{device}_velocity" for device in DEVICES)))


def _select_rotations(columns: Collection[int]) -> IndexArray:
    return ROTATION_COLUMNS[np.isin(ROTATION_COLUMNS, list(columns)).any(axis=1)]


def _normalize_rotations(values: Float32Array, rotations: IndexArray) -> None:
    values[:, rotations] = normalize_quaternions(values[:, rotations])


def _withhold_velocities(batch: Samples, values: Float32Array) -> Samples:
    """Return `batch` with `values`, except for velocities, from which an observer could restore the original poses."""
    values[:, _VELOCITY_COLUMNS] = np.nan
    return replace(batch, values=values)


def create_constant_filter(constants: Mapping[int, float], rng: Generator) -> SampleFilter:
    """Replace the tracked values of each column in `constants`. NaN withholds the column."""

    def filter_batch(batch: Samples) -> Samples:
        values, columns = batch.values.copy(), list(constants)
        values[:, columns] = np.where(np.isnan(values[:, columns]), np.nan, list(constants.values()))
        return replace(batch, values=values)

    return filter_batch


def create_withholding_filter(parts: Collection[str], rng: Generator) -> SampleFilter:
    return create_constant_filter(dict.fromkeys(get_part_columns(*parts), np.nan), rng)


def create_fixed_height_filter(height_m: float, rng: Generator) -> SampleFilter:
    return create_constant_filter({COLUMN_INDEX["head_py"]: height_m}, rng)


def create_height_jitter_filter(deviation_m: float, rng: Generator) -> SampleFilter:
    return create_noise_filter({"head_py": deviation_m}, rng, hold_duration_s=0)


def create_height_offset_filter(deviation_m: float, rng: Generator) -> SampleFilter:
    return create_noise_filter({"head_py": deviation_m}, rng, hold_duration_s=np.inf)


def create_noise_filter(deviations: Mapping[str, float], rng: Generator, hold_duration_s: float = 1) -> SampleFilter:
    """Add Gaussian noise with `deviations`, by channel. It is redrawn every `hold_duration_s`; 0 is every sample."""
    columns, scales = [COLUMN_INDEX[channel] for channel in deviations], list(deviations.values())
    rotations, clock = _select_rotations(columns), StreamClock()
    period, draw = 0.0, rng.normal(0, scales, (1, len(columns)))

    def filter_batch(batch: Samples) -> Samples:
        nonlocal period, draw
        is_new_draw = np.ones(len(batch), bool)
        if hold_duration_s:
            periods = clock.convert_timestamps(batch.time) // hold_duration_s
            is_new_draw, period = np.diff(periods, prepend=period) > 0, periods[-1]
        draws = np.concatenate([draw, rng.normal(0, scales, (is_new_draw.sum(), len(columns)))])
        draw = draws[-1:]
        values = mask_invalid_values(batch.values)
        _normalize_rotations(values, rotations)
        values[:, columns] += draws[np.cumsum(is_new_draw)]
        _normalize_rotations(values, rotations)
        return replace(batch, values=values)

    return filter_batch


def create_spectral_noise_filter(deviation_m: float, rng: Generator) -> SampleFilter:
    """Add noise to the device poses, with a root mean square of `deviation_m` metres and as many radians.

    Each column gets one resonance per band. Their frequencies and powers are drawn per recording, so that an observer
    cannot learn the noise spectrum from the enrollment.
    """
    edges = np.log(_NOISE_BAND_EDGES_HZ)
    shape = len(edges) - 1, len(_POSE_COLUMNS)
    poles = 2 * np.pi * np.exp(rng.uniform(edges[:-1], edges[1:], shape)) * (1j - 0.5 / _NOISE_QUALITY_FACTOR)
    # Three axes share the power, and a quaternion component changes by half of the angle.
    scales = deviation_m / np.sqrt(3) * np.where(np.isin(_POSE_COLUMNS, ROTATION_COLUMNS), 0.5, 1)
    gains = np.sqrt(rng.dirichlet(np.ones(shape[0]), shape[1])).T * scales
    rotations, clock, state = _select_rotations(_POSE_COLUMNS), StreamClock(), rng.normal(size=(*shape, 2)) @ [1, 1j]

    def filter_batch(batch: Samples) -> Samples:
        nonlocal state
        decays = np.exp(compute_intervals(clock, batch.time)[:, None, None] * poles)
        inputs = np.sqrt(np.maximum(1 - np.abs(decays) ** 2, 0)) * (rng.normal(size=(*decays.shape, 2)) @ [1, 1j])
        states = solve_recurrence(decays, inputs, state)
        state, values = states[-1], mask_invalid_values(batch.values)
        _normalize_rotations(values, rotations)
        values[:, _POSE_COLUMNS] += (states.real * gains).sum(axis=1)
        _normalize_rotations(values, rotations)
        return _withhold_velocities(batch, values)

    return filter_batch


def create_lowpass_filter(cutoff_hz: float, rng: Generator) -> SampleFilter:
    return create_smoothing_filter(dict.fromkeys(range(CHANNEL_COUNT), cutoff_hz), rng)


def create_smoothing_filter(cutoffs_hz: Mapping[int, float], rng: Generator) -> SampleFilter:
    """Apply a causal second-order Butterworth filter to each column of `cutoffs_hz`. It restarts after a NaN."""
    poles, clock = np.zeros(CHANNEL_COUNT, complex), StreamClock()
    poles[list(cutoffs_hz)] = np.array(list(cutoffs_hz.values())) * np.pi * np.sqrt(2) * (1j - 1)
    last_values, state = create_untracked_values(1), np.zeros(CHANNEL_COUNT, complex)

    def filter_batch(batch: Samples) -> Samples:
        nonlocal last_values
        columns = [column for column in batch.get_tracked_columns() if column in cutoffs_hz]
        values, rotations = np.concatenate([last_values, mask_invalid_values(batch.values)]), _select_rotations(columns)
        values[:, rotations] = align_quaternion_signs(values[:, rotations])
        last_values, readings, values = values[-1:].copy(), values[:, columns], values[1:]
        is_continued = ~np.isnan(readings[1:] + readings[:-1])
        decays = np.exp(compute_intervals(clock, batch.time)[:, None] * poles[columns]) * is_continued
        states = solve_recurrence(decays, (1 - decays) * np.nan_to_num(readings[1:]), state[columns])
        state[columns] = states[-1]
        # The responses of the pole and of its conjugate add up to this real signal.
        values[:, columns] = np.where(np.isnan(readings[1:]), np.nan, states.real + states.imag)
        _normalize_rotations(values, rotations)
        return _withhold_velocities(batch, values)

    return filter_batch


def create_rate_filter(rate_hz: float, rng: Generator) -> SampleFilter:
    """Repeat the first sample of each interval of `1 / rate_hz` seconds until the next interval."""
    clock, period, held_values = StreamClock(), -1.0, create_untracked_values(1)

    def filter_batch(batch: Samples) -> Samples:
        nonlocal period, held_values
        periods = np.floor(clock.convert_timestamps(batch.time) * rate_hz)
        is_update, period = np.diff(periods, prepend=period) > 0, periods[-1]
        values = np.concatenate([held_values, batch.values[is_update]])[np.cumsum(is_update)]
        held_values = values[-1:].copy()
        return _withhold_velocities(batch, values)

    return filter_batch


def create_precision_filter(step: float, rng: Generator) -> SampleFilter:
    """Round positions to `step` metres, rotations to about `step` radians, and other values to `step`."""
    steps = np.where(np.isin(range(CHANNEL_COUNT), ROTATION_COLUMNS), step / 2, step)

    def filter_batch(batch: Samples) -> Samples:
        values, columns = mask_invalid_values(batch.values), batch.get_tracked_columns()
        values[:, columns] = np.round(values[:, columns] / steps[columns]) * steps[columns]
        _normalize_rotations(values, _select_rotations(columns))
        return _withhold_velocities(batch, values)

    return filter_batch


def create_velocity_filter(time_constant_s: float, rng: Generator) -> SampleFilter:
    """Share only each device's linear velocity, and its angular velocity in the device's frame.

    Recipes take poses, so the output is the observer's reconstruction: the velocities integrated from a standard pose,
    with a decay of `time_constant_s` towards that pose to prevent drift.
    """
    clock = StreamClock()
    last_poses = {device: np.full((1, 7), np.nan) for device in DEVICES}
    last_sums = {device: np.zeros(6) for device in DEVICES}

    def filter_batch(batch: Samples) -> Samples:
        values, intervals_s = create_untracked_values(len(batch)), compute_intervals(clock, batch.time)[:, None]
        for device in DEVICES:
            columns = PARTS[device].columns
            poses = np.concatenate([last_poses[device], mask_invalid_values(batch.values[:, columns])])
            offsets, quaternions = np.diff(poses[:, :3], axis=0), normalize_quaternions(poses[:, 3:])
            deltas = normalize_quaternions(
                multiply_quaternions(conjugate_quaternions(quaternions[:-1]), quaternions[1:])
            )
            steps = np.nan_to_num(np.hstack([offsets, 2 * deltas[:, :3]])) * (intervals_s <= _MAX_INTERVAL_S)
            # The integral decays only while the device moves, so that a frozen pose stays constant.
            decays = np.exp(-intervals_s * steps[:, :3].any(axis=1, keepdims=True) / time_constant_s)
            sums = solve_recurrence(decays, steps, last_sums[device])
            last_poses[device], last_sums[device] = poses[-1:], sums[-1]
            output = np.hstack([sums[:, :3] + _REST_POSITIONS_M[device], _convert_to_quaternions(sums[:, 3:])])
            values[:, columns] = np.where(np.isnan(poses[1:]), np.nan, output)
        return replace(batch, values=values)

    return filter_batch


def _convert_to_quaternions(rotation_vectors: Float64Array) -> Float64Array:
    half_angles = np.linalg.norm(rotation_vectors, axis=1, keepdims=True) / 2
    return np.hstack([rotation_vectors / 2 * np.sinc(half_angles / np.pi), np.cos(half_angles)])
