"""Extends a user's `Recipe` subclass with cache keys that depend on its code, and with pickling by value."""

from typing import Any, ClassVar

from wearer_models.core.plugin_errors import wrap_plugin_errors
from wearer_models.core.protocols import Model, Recipe
from wearer_models.recipes.plugins import Plugin
from wearer_models.recipes.settings import get_field_values


class _PluginRecipe(Recipe):
    """The first base of a generated class whose second base is `plugin_type.value`."""

    plugin_type: ClassVar[Plugin]

    @property
    def feature_key(self) -> str:
        return f"{super().feature_key} {self.plugin_type!r}"

    def __repr__(self) -> str:
        return f"{self.plugin_type!r}{get_field_values(self)!r}"

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize_recipe, (self.plugin_type, get_field_values(self))

    def fit_model(self, segments: Any) -> Model:
        with wrap_plugin_errors(f"the recipe {self.name}"):
            model: Model = self.plugin_type.value.fit_model(self, segments)
        return model


def wrap_recipe_type(recipe_type: type[Recipe]) -> type[Recipe]:
    """Subclass `recipe_type` so that its `repr` and `feature_key` depend on its code, unless it is built in."""
    if recipe_type.__module__.partition(".")[0] == "wearer_models":
        return recipe_type
    return _create_subclass(Plugin(None, recipe_type))


def get_original_type(recipe: Recipe) -> type[Recipe]:
    """Return the class of `recipe` as it was before `wrap_recipe_type`."""
    return recipe.plugin_type.value if isinstance(recipe, _PluginRecipe) else type(recipe)


def _create_subclass(plugin: Plugin) -> type[Recipe]:
    return type(plugin.value.__name__, (_PluginRecipe, plugin.value), {"plugin_type": plugin})


def _deserialize_recipe(plugin: Plugin, values: dict[str, Any]) -> Recipe:
    return _create_subclass(plugin)(**values)
