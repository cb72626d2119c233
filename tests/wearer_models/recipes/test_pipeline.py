import json
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import simulate_samples
from strategies import generate_streams, split_randomly
from wearer.protocol.events import create_decision_events
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.core.samples import Samples
from wearer_models.recipes.pipeline import Pipeline, extract_features
from wearer_models.recipes.registry import create_recipe, list_recipe_names


@cache
def fit_model(name, hop_s):
    recipe = create_recipe(name, {"block_s": 1, "hop_s": hop_s})
    return recipe.fit_model(
        [EnrollmentSegment(person, extract_features(recipe, [simulate_samples(person, 30)])) for person in (0, 1)]
    )


@st.composite
def generate_corrupted_streams(draw):
    """Generate a simulated stream with regions of extreme and non-finite values."""
    rng, samples = np.random.default_rng(draw(st.integers(0, 2**32))), simulate_samples(0, 6, seed=1)
    values = samples.values.copy()
    for _ in range(8):
        row, column = rng.integers(len(samples)), rng.choice([rng.integers(48), rng.integers(values.shape[1])])
        region = values[row : row + rng.choice([1, 30, 300]), column : column + rng.choice([1, 7, 200])]
        region[:] = rng.choice([0, np.nan, -np.inf, 3e38, 1e-40, 1e9]) * rng.choice([1, -1], region.shape)
    return Samples(samples.time, values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", list_recipe_names())
@settings(max_examples=40)
@given(generate_streams() | generate_corrupted_streams(), st.integers(0, 999), st.sampled_from([1.0, 0.25]))
def test_decisions_are_valid_and_independent_of_batching(name, samples, seed, hop_s):
    def encode_events(batches):
        pipeline = Pipeline(fit_model(name, hop_s))
        decisions = [decision for batch in batches for decision in pipeline.process_samples(batch)] + pipeline.flush()
        assert all(0 <= decision.confidence <= 1 for decision in decisions)
        emitted = [event for decision in decisions for event in create_decision_events("s", decision, "ab")]
        return [json.dumps(msgspec.to_builtins(event), allow_nan=False) for event in emitted]

    assert encode_events(split_randomly(samples, seed)) == encode_events([samples])
