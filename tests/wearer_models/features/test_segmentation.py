import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategies import generate_streams, split_randomly
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, create_untracked_values
from wearer_models.core.steps import MAX_RATE_HZ
from wearer_models.features.segmentation import Segmenter
from wearer_models.recipes.registry import create_recipe


def collect_steps(batches, hop_s=1.0):
    segmenter, steps = Segmenter(hop_s), []
    for batch in [*batches, None]:
        for step in segmenter.flush_steps() if batch is None else segmenter.add_samples(batch):
            flags = step.after_break, step.headset_off
            steps.append((step.start_s, step.end_s, step.time.tolist(), step.values.tobytes(), *flags))
    return steps


def create_samples(times, markers=None):
    return Samples(np.array(times, float), create_untracked_values(len(times)), markers or {})


@given(generate_streams(), st.integers(0, 999), st.sampled_from([0.1, 0.25, 1.0]))
def test_steps_do_not_depend_on_batching(samples, seed, hop_s):
    assert collect_steps(split_randomly(samples, seed), hop_s) == collect_steps([samples], hop_s)


@given(generate_streams(), st.sampled_from([0.1, 1.0]))
def test_step_times_increase_within_step_bounds(samples, hop_s):
    steps = collect_steps([samples], hop_s)
    assert all(a < b for a, b in pairwise(t for step in steps for t in step[2]))
    assert all(start - 1e-6 <= t <= end + 1e-6 for start, end, times, *_ in steps for t in times)


@given(generate_streams())
def test_no_sample_before_the_boundary_completes_a_step(samples):
    segmenter = Segmenter(0.5)
    for row in range(len(samples)):
        boundary, sample = segmenter.next_boundary_timestamp, samples[row : row + 1]
        restarted = row and samples.time[row] < samples.time[row - 1] - 1
        if segmenter.add_samples(sample) and not sample.markers and not restarted:
            assert sample.time[0] >= boundary


def test_duplicate_and_reordered_samples_are_dropped_and_gaps_produce_no_steps():
    steps = collect_steps([create_samples([10, 10.25, 10.25, 10.125, 10.5, 11, 5000.5, 5000.75])])
    assert [step[:3] for step in steps] == [
        (0, 1, [0, 0.25, 0.5]),
        (1, 2, [1]),
        (4990, 4990.75, [4990.5, 4990.75]),
    ]


def test_markers_end_a_step_and_headset_off_emits_an_empty_step():
    steps = collect_steps([create_samples([0, 0.75, 0.875, 1.5, 1.5], {2: "recenter", 4: "headset_off"})])
    assert [(step[2], *step[4:]) for step in steps] == [
        ([0, 0.75], False, False),
        ([0.875, 1.5], True, False),
        ([], True, True),
    ]


def test_samples_are_decimated_to_max_rate():
    assert len(collect_steps([create_samples(np.arange(30_000) / 20_000)])[0][2]) == MAX_RATE_HZ


def test_memory_does_not_grow_with_the_stream():
    segmenter = Segmenter(1.0)
    tracemalloc.start()
    for second in range(2000):
        segmenter.add_samples(create_samples(second + np.arange(10) / 10))
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 100_000


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"block_s": 1, "hop_s": 0.3}, "whole number of hops"),
        ({"block_s": 1, "hop_s": 2}, "out of range"),
        ({"block_s": "nan"}, "out of range"),
        ({"block_s": "long"}, "block_s='long'.*Expected `float`"),
        ({"blok_s": 1}, "no setting 'blok_s'"),
    ],
)
def test_invalid_block_settings_are_rejected(settings, cause):
    with pytest.raises(WearerError, match=cause):
        create_recipe("default", settings)
