"""The poll timing of ALVR's client: three polls per frame, with jitter, stalls and losses."""

import numpy as np

from wearer_models.core.arrays import Float64Array, FloatArray, IndexArray

_STALLS_PER_S = 0.3
_GAPS_PER_S = 0.1
_DUPLICATE_PROBABILITY = 0.004
_REORDER_PROBABILITY = 0.002


def generate_poll_times(rng: np.random.Generator, first_index: int, poll_count: int, rate: float) -> Float64Array:
    """Return the timestamps of `poll_count` polls from `first_index`, minus lost ones. The first has no jitter."""
    nominal = np.arange(first_index, first_index + poll_count) / rate
    time = nominal + np.minimum(rng.exponential(0.06, poll_count), 0.5) / rate
    duration_s = poll_count / rate

    # After a stall the client catches up in a burst.
    for start in rng.uniform(nominal[0], nominal[-1], rng.poisson(_STALLS_PER_S * duration_s)):
        end = min(start + rng.uniform(0.01, 0.04), nominal[-1])
        late = (nominal > start) & (nominal < end)
        time[late] = end + (nominal[late] - end) * 0.02

    draws = rng.random(poll_count)
    draws[:2] = 1
    repeated = np.flatnonzero(draws < _DUPLICATE_PROBABILITY)
    backward = np.flatnonzero((draws > 1 - _REORDER_PROBABILITY) & (draws < 1))
    time[repeated] = time[repeated - 1]
    time[backward] = np.maximum(time[backward - 1] - rng.uniform(0.0005, 0.003, len(backward)), nominal[0])
    time[0] = nominal[0]

    arrived = np.ones(poll_count, bool)
    for start in rng.uniform(nominal[0], nominal[-1], rng.poisson(_GAPS_PER_S * duration_s)):
        arrived[(nominal > start) & (nominal < start + rng.uniform(0.02, 0.12))] = False
    return time[arrived]


def sample_and_hold(time: FloatArray, sensor_hz: float) -> tuple[FloatArray, IndexArray]:
    """Return the measurement times of a sensor at `sensor_hz`, and the measurement index of each poll `time`."""
    readings, indexes = np.unique(np.floor(time * sensor_hz), return_inverse=True)
    return readings / sensor_hz, indexes
