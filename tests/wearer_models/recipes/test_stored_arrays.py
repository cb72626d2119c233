"""The arrays of each recipe's model are a file format."""

from dataclasses import replace
from functools import cache

import msgspec
import pytest

from harness import simulate_samples
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.recipes.pipeline import extract_features
from wearer_models.recipes.registry import create_recipe

CLASSIFIER_KEYS = "columns typical people"
TREE_KEYS = f"{CLASSIFIER_KEYS} roots column threshold child entries person weight offset boosted"
MOMENT_KEYS = "counts sums products averages terms"
NETWORK_KEYS = ("range", "layer0", "layer1")
EMBEDDER_KEYS = ("columns", "center", "scale", "traits", "experts", *(f"classifier.{key}" for key in NETWORK_KEYS))
POPULATION_KEYS = (
    *("metadata", "calibrator.layer2"),
    *(f"{name}.{key}" for name in ("calibrator", "change") for key in NETWORK_KEYS),
    *(f"{name}.{key}" for name in ("head", "head_turn") for key in EMBEDDER_KEYS),
)
GALLERY_SETS = "head head_ranking left right eyes left_hand right_hand face"


@cache
def fit_model(name, **settings):
    recipe = create_recipe(name, settings)
    streams = (extract_features(recipe, [simulate_samples(person, 40, seed=0)]) for person in range(2))
    return recipe.fit_model([EnrollmentSegment(person, features) for person, features in enumerate(streams)])


def get_states(model):
    features = extract_features(model.recipe, [simulate_samples(0, 20, seed=1)])
    return [(d.state, d.confidence) for d in model.create_identifier().identify_blocks(features)]


@pytest.mark.parametrize(
    ("name", "settings", "prefixes", "keys"),
    [
        ("default", {}, GALLERY_SETS, MOMENT_KEYS),
        ("online", {}, GALLERY_SETS, MOMENT_KEYS),
        ("behavr", {"trees": 2}, "body head eyes hands face", TREE_KEYS),
        ("moore", {"classifier": "knn"}, "body head", f"{CLASSIFIER_KEYS} rows person k"),
    ],
)
def test_model_has_exact_keys(name, settings, prefixes, keys):
    model = fit_model(name, **settings)
    expected = {f"{prefix}.{key}" for prefix in prefixes.split() for key in keys.split()}
    if model.recipe.is_open_set:
        expected |= {"height.counts", *(f"population.{key}" for key in POPULATION_KEYS)}
    assert set(model.to_arrays()) == expected


@pytest.mark.parametrize("name", ["default", "online"])
def test_restored_model_uses_its_stored_population(name):
    model = fit_model(name)
    metadata = model.population.metadata
    thresholds = {key: msgspec.structs.replace(own, identify=100.0) for key, own in metadata.thresholds.items()}
    population = replace(model.population, metadata=msgspec.structs.replace(metadata, thresholds=thresholds))
    restored = model.recipe.restore_model(2, replace(model, population=population).to_arrays())
    assert get_states(model)[-1][0] == "identified"
    assert {state for state, _ in get_states(restored)} == {"listening"}
