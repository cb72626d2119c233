"""Aligns separately logged sensors on one timeline."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from wearer.importers.conventions import Conventions
from wearer.importers.series import SensorSeries, SeriesMap
from wearer_models.core.arrays import Float32Array, Float64Array, IndexArray
from wearer_models.core.channels import EYES, PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.quaternions import conjugate_quaternions, multiply_quaternions
from wearer_models.core.samples import Samples, create_untracked_values

MAX_OFFSET_S = 0.25
"""The largest time difference between a sample and a sensor reading that it uses."""

_MERGE_ROW_COUNT = 2048
_MAX_LOCAL_EYE_DISTANCE_M = 0.2
"""With `gaze = "by-position"`, an eye within this distance of the origin is in the head frame."""


@dataclass(frozen=True)
class MergedRecording:
    """Sensors on a common timeline. Full-width samples are created on demand."""

    sensors: SeriesMap
    rows: dict[str, IndexArray]
    """By sensor, the index of its reading for each sample, or -1."""
    time: Float64Array
    gaze_frame: str

    def generate_batches(self, excluded_sensors: Collection[str]) -> Iterator[Samples]:
        """Yield all samples, with `excluded_sensors` untracked."""
        for start in range(0, len(self.time), _MERGE_ROW_COUNT):
            yield self.create_samples(slice(start, start + _MERGE_ROW_COUNT), excluded_sensors)

    def create_samples(self, indexes: slice | IndexArray, excluded_sensors: Collection[str] = ()) -> Samples:
        values = create_untracked_values(len(self.time[indexes]))
        readings = {name: _select_rows(series, self.rows[name][indexes]) for name, series in self.sensors.items()}
        eye_positions = [readings[eye][:, 4:] for eye in EYES if eye in readings and readings[eye].shape[1] > 4]
        with np.errstate(all="ignore"):
            if len(eye_positions) == 2 and "ipd" not in readings:
                distance = np.linalg.norm(eye_positions[0] - eye_positions[1], axis=1, keepdims=True)
                readings["ipd"] = np.where(distance > 0, distance, np.nan)
            for eye in readings.keys() & EYES:
                readings[eye] = _convert_gaze(readings[eye], readings.get("head", values)[:, 3:7], self.gaze_frame)
        for name in readings.keys() - excluded_sensors:
            # Velocity channels follow their device's, and tongue weights the face's, so one slice covers both parts.
            first_column = PARTS[name].columns.start
            values[:, first_column : first_column + readings[name].shape[1]] = readings[name]
        return Samples(self.time[indexes], values)


def merge_series(sensors: SeriesMap, conventions: Conventions) -> MergedRecording:
    """Resample `sensors` by nearest neighbor at the timestamps of the head, or of a sensor with 20% more readings.

    Time starts at 0. Readings in the gaps of that reference sensor get their own samples.
    """
    reference = max(sensors, key=lambda name: len(sensors[name].time) * (1.2 if name == "head" else 1))
    time = reference_time = sensors[reference].time
    unaligned = {name: series for name, series in sensors.items() if not np.array_equal(series.time, reference_time)}
    margin = 10 * MAX_OFFSET_S * conventions.units_per_second
    for name, series in unaligned.items():
        if series.time.min() > reference_time.max() + margin or series.time.max() < reference_time.min() - margin:
            raise WearerError(
                f"the timestamps of {name} in {series.path} and of {reference} in {sensors[reference].path} "
                "do not overlap, so they are not one recording"
            )
        is_in_gap = _find_nearest_rows(time, series.time, _compute_tolerance(reference_time, conventions)) < 0
        time = np.concatenate([time, series.time[is_in_gap]])
    # A stable sort by the running maximum keeps the reference sensor's out-of-order samples in file order.
    sort_keys = np.concatenate([np.maximum.accumulate(reference_time), time[len(reference_time) :]])
    order = np.argsort(sort_keys, kind="stable")
    time = time[order]
    rows = dict.fromkeys(sensors, np.where(order < len(reference_time), order, -1))
    for name, series in unaligned.items():
        rows[name] = _find_nearest_rows(series.time, time, _compute_tolerance(series.time, conventions))
    return MergedRecording(sensors, rows, (time - time[0]) / conventions.units_per_second, conventions.gaze_frame)


def _compute_tolerance(time: Float64Array, conventions: Conventions) -> float:
    """Return 0.75 of the 90th-percentile interval of `time`: enough for jitter, but not to bridge a missing reading."""
    intervals = np.sort(np.diff(time))
    intervals = intervals[intervals > 0]
    tolerance = 0.75 * intervals[len(intervals) * 9 // 10] if len(intervals) else 0
    return float(min(tolerance, MAX_OFFSET_S * conventions.units_per_second))


def _find_nearest_rows(time: Float64Array, query_times: Float64Array, tolerance: float) -> IndexArray:
    """Return the index in `time` nearest to each of `query_times`, or -1 if none is within `tolerance`."""
    order = np.argsort(time, kind="stable")
    sorted_time = time[order]
    nearest = order[np.searchsorted((sorted_time[1:] + sorted_time[:-1]) / 2, query_times)]
    return np.where(np.abs(time[nearest] - query_times) <= tolerance, nearest, -1)


def _select_rows(series: SensorSeries, rows: IndexArray) -> Float32Array:
    values = series.values[rows]
    values[rows < 0] = np.nan
    return values


def _convert_gaze(eye: Float32Array, head: Float32Array, frame: str) -> Float32Array:
    """Convert the rotations `eye[:, :4]` from `frame` to the frame of the `head` quaternions."""
    rotation, distance = eye[:, :4], np.linalg.norm(eye[:, 4:], axis=1)
    is_world_frame = distance > _MAX_LOCAL_EYE_DISTANCE_M if frame == "by-position" else frame == "world"
    local_rotation = multiply_quaternions(conjugate_quaternions(head), rotation)
    return np.where(np.reshape(is_world_frame, (-1, 1)), local_rotation, rotation).astype(np.float32)
