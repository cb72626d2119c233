"""Hypothesis strategies and helpers for irregular sample streams."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from wearer_models.core.channels import CHANNEL_COUNT, PARTS
from wearer_models.core.samples import Samples


@st.composite
def generate_streams(draw, max_samples=400):
    """Generate duplicates, reordering, gaps, clock restarts, markers, absent parts, NaN, infinities and -0.0."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    row_count = draw(st.integers(1, max_samples))
    probabilities = [0.8, 0.07, 0.05, 0.05, 0.02, 0.007, 0.003]
    time = draw(st.sampled_from([0, -3, 1.7e9])) + np.cumsum(
        rng.choice([0.013, 0, -0.004, 0.0001, 0.7, -50, 3e7], row_count, p=probabilities)
    )
    values = rng.normal(size=(row_count, CHANNEL_COUNT)).astype(np.float32)
    is_special = rng.random(values.shape) < 0.002
    values[is_special] = rng.choice([np.nan, np.inf, -0.0, 1e-42, 3e38], is_special.sum())
    for part in PARTS.values():
        values[rng.random(row_count) < rng.choice([0, 0.3, 1]), part.columns] = np.nan
    markers = st.sampled_from(["recenter", "headset_off", "headset_on", 'näher, "so"'])
    return Samples(time, values, draw(st.dictionaries(st.integers(0, row_count - 1), markers, max_size=5)))


def split_randomly(samples, seed):
    """Return `samples` as consecutive batches with random boundaries."""
    rng = np.random.default_rng(seed)
    boundaries = sorted({0, len(samples), *rng.integers(0, len(samples), rng.choice([1, 10, 300])).tolist()})
    return [samples[start:stop] for start, stop in pairwise(boundaries)]


def assert_samples_equal(actual, expected):
    """Assert that the timestamps and values are bit-identical and the markers equal."""
    assert actual.time.tobytes() == expected.time.tobytes()
    assert np.array_equal(actual.values.view(np.uint32), expected.values.view(np.uint32))
    assert dict(actual.markers) == dict(expected.markers)
