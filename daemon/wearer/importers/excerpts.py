"""A bounded selection of a recording's rows, and the robust statistics that the plausibility checks use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wearer_models.core.arrays import BoolArray, Float64Array, FloatArray, IndexArray
from wearer_models.core.channels import DEVICES, EYES, HANDS, PARTS
from wearer_models.core.quaternions import conjugate_quaternions, rotate_vectors
from wearer_models.core.samples import Samples

MIN_ROW_COUNT = 10
"""A statistic of fewer rows is no evidence."""

_RUN_LENGTH = 3
_SENSORS = (*DEVICES, *EYES, "ipd", *HANDS)
_FORWARD = np.array([0.0, 0.0, -1.0])


def select_runs(row_count: int, run_count: int) -> IndexArray:
    """Return the indexes `[run, 3]` of at most `run_count` evenly spaced runs of consecutive rows."""
    start_count = max(row_count - _RUN_LENGTH + 1, 0)
    starts = np.linspace(0, start_count - 1, min(run_count, start_count)).astype(np.intp)
    return starts[:, None] + np.arange(_RUN_LENGTH)


def compute_quantile(values: FloatArray, quantile: float = 0.5) -> float:
    """Return the `quantile` of the finite `values`, or NaN if there are fewer than `MIN_ROW_COUNT`."""
    values = np.sort(values[np.isfinite(values)])
    return float(values[round(quantile * (len(values) - 1))]) if len(values) >= MIN_ROW_COUNT else np.nan


def compute_lengths(vectors: FloatArray) -> FloatArray:
    lengths: FloatArray = np.linalg.norm(vectors, axis=-1)
    return lengths


def mask_rows(values: FloatArray, is_kept: BoolArray) -> FloatArray:
    """Return `values` with NaN in the rows that are not `is_kept`."""
    return np.where(is_kept, values.T, np.nan).T


@dataclass(frozen=True)
class Excerpt:
    """Runs of three consecutive samples. Derived arrays have one row per run, and NaN where a sensor is untracked."""

    time: Float64Array
    readings: dict[str, Float64Array]
    """By sensor, `[run, 3, channel]`. A hand has only the pose of its palm."""

    @classmethod
    def from_samples(cls, samples: Samples, runs: IndexArray) -> Excerpt:
        readings = {name: samples.values[:, PARTS[name].columns][:, :7][runs] for name in _SENSORS}
        with np.errstate(invalid="ignore"):
            finite = {
                name: np.where(np.isfinite(array), array, np.nan).astype(float) for name, array in readings.items()
            }
        return cls(samples.time[runs], finite)

    @classmethod
    def concatenate(cls, excerpts: list[Excerpt]) -> Excerpt:
        readings = {name: np.concatenate([excerpt.readings[name] for excerpt in excerpts]) for name in _SENSORS}
        return cls(np.concatenate([excerpt.time for excerpt in excerpts]), readings)

    @cached_property
    def positions(self) -> FloatArray:
        """The head's positions, `[run, 3, 3]`."""
        return self.readings["head"][..., :3]

    @cached_property
    def rotations(self) -> FloatArray:
        """The head's unit quaternions, `[run, 3, 4]`."""
        quaternions = self.readings["head"][..., 3:]
        return quaternions / compute_lengths(quaternions)[..., None]

    @cached_property
    def head_axes(self) -> FloatArray:
        """The head's right, up and back directions in the play space, `[run, 3, 3]`."""
        return rotate_vectors(self.rotations[:, :1], np.eye(3))

    @cached_property
    def duration_s(self) -> FloatArray:
        durations = self.time[:, -1] - self.time[:, 0]
        return mask_rows(durations, durations > 0)

    @cached_property
    def velocity(self) -> FloatArray:
        return (self.positions[:, -1] - self.positions[:, 0]) / self.duration_s[:, None]

    @cached_property
    def height(self) -> float:
        return compute_quantile(self.positions[:, 0, 1])

    @cached_property
    def turn_radii(self) -> FloatArray:
        """The signed distance from the head's pivot forward to the headset, in the runs in which it turns."""
        directions = rotate_vectors(self.rotations, _FORWARD)
        turn = (directions[:, -1] - directions[:, 0]) / self.duration_s[:, None]
        rate = compute_lengths(turn)
        return mask_rows(np.vecdot(self.velocity, turn) / rate**2, (rate > 0.3) & (compute_lengths(self.velocity) > 0))

    @cached_property
    def steady_axes(self) -> tuple[FloatArray, FloatArray]:
        """The head's principal axes in its own frame, steadiest first, and the lengths of their mean directions.

        The first is the axis about which the head turns. The result does not depend on the tilt of the play space.
        """
        axes = self.head_axes[np.isfinite(self.head_axes).all(axis=(1, 2))]
        if len(axes) < 2 * MIN_ROW_COUNT:
            return np.full((3, 3), np.nan), np.full(3, np.nan)
        directions, lengths, _ = np.linalg.svd(axes.mean(axis=0))
        return directions.T, lengths

    def compute_offsets(self, sensor: str) -> FloatArray:
        """Return the vectors from the head to `sensor`, in the runs in which it moves. A lost device is frozen."""
        positions = self.readings[sensor][..., :3]
        return mask_rows(
            positions[:, 0] - self.positions[:, 0], compute_lengths(positions[:, -1] - positions[:, 0]) > 0
        )

    def convert_to_head_frame(self, vectors: FloatArray) -> FloatArray:
        return rotate_vectors(conjugate_quaternions(self.rotations[:, 0]), vectors)

    def compute_spread(self, axis: int) -> float:
        """Return the range of the middle 80% of the head's coordinate `axis`."""
        return compute_quantile(self.positions[:, 0, axis], 0.9) - compute_quantile(self.positions[:, 0, axis], 0.1)
