import subprocess
import sys

import pytest

from wearer_models.core.errors import WearerError
from wearer_models.recipes.registry import create_recipe, get_recipe_settings, list_recipe_names

PLUGIN_SOURCE = """
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from wearer_models.features.signature import SignatureFeaturizer
from wearer_models.recipes.default import DefaultRecipe


class CustomFeaturizer(SignatureFeaturizer):
    pass


@dataclass(frozen=True)
class CustomRecipe(DefaultRecipe):
    name = "custom"
    gain: Annotated[float, Meta(gt=0)] = 1

    def create_featurizer(self):
        return CustomFeaturizer(self.hop_s)
"""
ENTRY_POINTS = """[wearer.recipes]
custom = recipe_plugin:CustomRecipe
default = recipe_plugin:CustomRecipe
misnamed = recipe_plugin:CustomRecipe
not_a_recipe = recipe_plugin:CustomFeaturizer
missing = recipe_plugin_missing:Recipe
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "recipe_plugin.py").write_text(PLUGIN_SOURCE)
    metadata_directory = tmp_path / "recipe_plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: recipe-plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("recipe_plugin", None)


def test_plugin_is_listed_and_validated(plugin):
    assert list_recipe_names()[:5] == ["default", "online", "behavr", "moore", "custom"]
    assert create_recipe("custom", {"gain": "0.5"}).gain == 0.5
    with pytest.raises(WearerError, match="gain='0'"):
        create_recipe("custom", {"gain": "0"})


def test_plugin_cannot_replace_builtin_recipe(plugin):
    assert create_recipe("default").name == "default"


def test_feature_key_depends_on_featurizer(plugin):
    assert create_recipe("custom").feature_key != create_recipe("default").feature_key
    assert create_recipe("online").feature_key == create_recipe("default").feature_key


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("misnamed", "not a subclass of Recipe with name='misnamed'"),
        ("not_a_recipe", "not a subclass of Recipe"),
        ("missing", "failed to load from recipe_plugin_missing:Recipe"),
        ("best", "no recipe 'best'; choose from default, online, behavr, moore, classifier, custom"),
    ],
)
def test_unusable_recipe_name_is_reported(plugin, name, message):
    with pytest.raises(WearerError, match=message):
        create_recipe(name)


def test_builtin_recipe_loads_neither_package_metadata_nor_other_recipes():
    script = """
import sys
from wearer_models.recipes.registry import create_recipe
create_recipe("default")
assert not {"importlib.metadata", "wearer_models.recipes.papers", "river"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("derivative", "Yes", True),
        ("derivative", "no", False),
        ("derivative", 1, True),
        ("trees", "+7", 7),
        ("block_s", ".5", 0.5),
        ("vote_s", 3, 3.0),
    ],
)
def test_setting_is_converted_to_field_type(key, value, expected):
    actual = getattr(create_recipe("moore", {key: value}), key)
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trees": "many"}, "setting trees='many' for the recipe moore: Expected `int`"),
        ({"trees": 2.5}, "setting trees=2.5"),
        ({"trees": True}, "setting trees=True"),
        ({"neighbours": 101}, "setting neighbours=101 .* <= 100"),
        ({"derivative": "maybe"}, "setting derivative='maybe'"),
        ({"devices": ["head"]}, "setting devices=.* Expected `str`"),
        ({"block_s": "long"}, "setting block_s='long'"),
        ({"neighbors": 3}, "no setting 'neighbors'; did you mean 'neighbours'"),
    ],
)
def test_invalid_setting_error_names_key_and_value(settings, message):
    with pytest.raises(WearerError, match=message):
        create_recipe("moore", settings)


PAPER_KEYS = "classifier trees depth vote_s shared_sensors_only seed"


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("default", "population"),
        ("online", "population"),
        ("behavr", f"{PAPER_KEYS} groups hand_features"),
        ("moore", f"{PAPER_KEYS} devices representation derivative neighbours"),
    ],
)
def test_stored_settings_have_exact_keys_and_round_trip(name, keys):
    recipe = create_recipe(name, {"block_s": 2})
    settings = get_recipe_settings(recipe)
    assert list(settings) == ["block_s", "hop_s", *keys.split()]
    assert create_recipe(name, settings) == recipe
