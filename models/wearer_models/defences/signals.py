"""Column groups and signal processing that the filters and their evaluation share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearer_models.core.arrays import Float32Array, Float64Array, FloatArray
from wearer_models.core.channels import CHANNELS, COLUMN_INDEX
from wearer_models.core.clock import StreamClock
from wearer_models.features.readings import MAX_READING

POSITION_COLUMNS = np.array([COLUMN_INDEX[name] + np.arange(3) for name in CHANNELS if name.endswith("_px")])
ROTATION_COLUMNS = np.array([COLUMN_INDEX[name] + np.arange(4) for name in CHANNELS if name.endswith("_qx")])
FACE_COLUMNS = np.array([[COLUMN_INDEX[name]] for name in CHANNELS if name.startswith("face_")])


def mask_invalid_values(values: Float32Array) -> Float32Array:
    """Return a copy of `values` with NaN for those that are infinite or corrupt."""
    return np.where(np.abs(values) < MAX_READING, values, np.nan)


def normalize_quaternions(quaternions: FloatArray) -> FloatArray:
    """Scale `quaternions` to unit norm with w >= 0. A zero quaternion becomes NaN."""
    norm = np.linalg.norm(quaternions, axis=-1, keepdims=True)
    return np.asarray(quaternions / np.copysign(np.where(norm > 0, norm, np.nan), quaternions[..., 3:]))


def compute_intervals(clock: StreamClock, timestamps: Float64Array) -> Float64Array:
    """Advance `clock`, and return the seconds between each of `timestamps` and its predecessor."""
    previous_s = clock.elapsed_s
    return np.diff(clock.convert_timestamps(timestamps), prepend=previous_s)


def solve_recurrence(decays: NDArray[Any], inputs: NDArray[Any], initial_state: NDArray[Any]) -> NDArray[Any]:
    """Return `y` with `y[n] = decays[n] * y[n - 1] + inputs[n]`, by a prefix scan. `initial_state` is `y[-1]`.

    Unlike `scipy.signal.lfilter`, it allows coefficients that vary with irregular sample intervals.

    >>> solve_recurrence(np.array([0.5, 0.5, 0, 1]), np.ones(4), np.array(2.0)).tolist()
    [2.0, 2.0, 1.0, 2.0]
    """
    decays, states, stride = decays.copy(), inputs.copy(), 1
    states[0] += decays[0] * initial_state
    while stride < len(states):
        states[stride:] += decays[stride:] * states[:-stride]
        decays[stride:] *= decays[:-stride]
        stride *= 2
    return states
