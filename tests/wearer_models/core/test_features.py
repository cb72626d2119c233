from dataclasses import dataclass

import numpy as np

from wearer_models.core.features import Features
from wearer_models.features.signature import SignatureFeaturizer
from wearer_models.recipes.default import DefaultRecipe
from wearer_models.recipes.registry import create_recipe


def test_serialization_has_fixed_keys_and_round_trips():
    arrays = Features(np.array([1.0]), np.array([False]), {"set_a": np.ones((1, 2), np.float32)}).to_arrays()
    assert set(arrays) == {"t", "headset_off", "set_set_a"}
    restored = Features.from_arrays(arrays | {"other": np.zeros(1)})
    assert (restored.time_s.tolist(), restored.headset_off.tolist()) == ([1], [False])
    assert {name: matrix.tolist() for name, matrix in restored.sets.items()} == {"set_a": [[1, 1]]}


def test_recipes_with_equal_featurizers_share_a_cache_key():
    assert create_recipe("default").feature_key == create_recipe("online", {"block_s": 4, "hop_s": 1}).feature_key
    assert create_recipe("moore").feature_key == create_recipe("moore", {"trees": 7}).feature_key


def test_each_setting_that_affects_features_changes_the_cache_key():
    variants = {
        "default": [{"block_s": 2}],
        "behavr": [{"block_s": 2}, {"block_s": 2, "hop_s": 1}, {"groups": "body"}],
        "moore": [{"block_s": 2}, {"devices": "head"}, {"representation": "euler"}, {"derivative": True}],
    }
    keys = [create_recipe(name, settings).feature_key for name in variants for settings in [{}, *variants[name]]]
    assert len(set(keys)) == len(keys)


def test_recipe_subclass_with_another_featurizer_has_another_cache_key():
    class CustomFeaturizer(SignatureFeaturizer):
        pass

    @dataclass(frozen=True)
    class CustomRecipe(DefaultRecipe):
        def create_featurizer(self):
            return CustomFeaturizer(self.hop_s)

    assert CustomRecipe().feature_key != DefaultRecipe().feature_key
