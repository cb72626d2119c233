"""Creates recipes from names, `module:attribute` references, entry points and objects.

Built-in recipes resolve without a scan of the installed packages, and only the requested recipe is imported.
"""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name
from typing import Any
lazy from importlib.metadata import entry_points

from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Recipe
from wearer_models.recipes.settings import convert_settings, get_field_values
lazy from wearer_models.backends.estimator import create_estimator, is_estimator
lazy from wearer_models.features.feature_set import FeatureSet
lazy from wearer_models.recipes.plugin_recipe import get_original_type, wrap_recipe_type
lazy from wearer_models.recipes.plugins import Plugin, load_plugin

ENTRY_POINT_GROUP = "wearer.recipes"
_COMPLETE_RECIPES = {
    "default": "wearer_models.recipes.default:DefaultRecipe",
    "online": "wearer_models.recipes.online:OnlineRecipe",
    "behavr": "wearer_models.recipes.behavr:BehavrRecipe",
    "moore": "wearer_models.recipes.moore:MooreRecipe",
}
_BUILTIN_RECIPES = _COMPLETE_RECIPES | {"classifier": "wearer_models.recipes.classifier:ClassifierRecipe"}
_PLUGIN_SETTINGS = {
    "features": ("feature set", "wearer.features", "feature_kinds"),
    "classifier": ("classifier", "wearer.classifiers", "classifier_kinds"),
}
"""The settings that take a plug-in: its kind, its entry point group, and the recipe's attribute of built-in values."""


def list_recipe_names() -> list[str]:
    """Return the names of the built-in recipes except `classifier`, which only combines parts, then the plug-ins'."""
    return [*_COMPLETE_RECIPES, *sorted(entry_points(group=ENTRY_POINT_GROUP).names - _BUILTIN_RECIPES.keys())]


def create_recipe(source: object, settings: Mapping[str, object] | None = None) -> Recipe:
    """Return the recipe `source` with `settings`, whose values may be text. `hop_s` defaults to `block_s`.

    `source` is a name, "module:attribute", or what those refer to: a `Recipe` or its class, or else a `FeatureSet` or
    a scikit-learn classifier, which select the recipe `classifier`. This imports modules, so the arguments must come
    from the user. Use `restore_recipe` for those from a data file.
    """
    return _create_recipe(source, settings or {}, installed_only=False)


def restore_recipe(name: str, settings: Mapping[str, object]) -> Recipe:
    """Return the recipe of a stored model. Only built-in recipes and installed entry points are imported."""
    return _create_recipe(name, settings, installed_only=True)


def parse_recipes(arguments: Iterable[str]) -> dict[str, Recipe]:
    """Create a recipe from each "NAME KEY=VALUE..." in `arguments`, and return them by label."""
    recipes = {}
    for text in arguments:
        name, *settings = text.split() or [""]
        if not all("=" in setting for setting in settings):
            raise WearerError(f"--recipe takes one name and then settings, like 'moore classifier=knn', not {text!r}")
        recipes[" ".join([name, *settings])] = create_recipe(name, dict(setting.split("=", 1) for setting in settings))
    return recipes


def get_recipe_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the settings from which `restore_recipe` recreates `recipe`. A plug-in is replaced by its reference."""
    return {key: str(value) if isinstance(value, Plugin) else value for key, value in get_field_values(recipe).items()}


def validate_storable(recipe: Recipe) -> None:
    """Raise `WearerError` unless a stored model of `recipe` could be loaded again."""
    if isinstance(classifier := getattr(recipe, "classifier", None), Plugin):
        raise WearerError(
            f"a model of the classifier {classifier} cannot be stored, because that would need pickle; "
            "use it with `wearer evaluate`, or with `Wearer.fit` in Python"
        )
    try:
        if isinstance(features := getattr(recipe, "features", None), Plugin) and features.reference is None:
            raise WearerError("its feature set was passed as an object instead of by name")
        if get_original_type(restore_recipe(recipe.name, get_recipe_settings(recipe))) is not get_original_type(recipe):
            raise WearerError(f"the name {recipe.name!r} belongs to another recipe")
    except WearerError as error:
        raise WearerError(
            f"a stored model loads only installed plug-ins, and {error}. Install it as docs/plugins.md describes, "
            "or use it with `wearer evaluate`, `wearer features`, or `Wearer.fit` in Python"
        ) from None


def _create_recipe(source: object, settings: Mapping[str, object], installed_only: bool) -> Recipe:
    if isinstance(source, str) and source in _BUILTIN_RECIPES:
        recipe_type = resolve_name(_BUILTIN_RECIPES[source])
    else:
        plugin = _resolve_plugin("recipe", ENTRY_POINT_GROUP, source, _BUILTIN_RECIPES, installed_only)
        recipe_type, defaults = _interpret_plugin(plugin)
        settings = defaults | ({"hop_s": settings["block_s"]} if "block_s" in settings else {}) | dict(settings)
    plugins = {}
    for key, (kind, group, attribute) in _PLUGIN_SETTINGS.items():
        builtin_names = getattr(recipe_type, attribute, ())
        if builtin_names and key in settings and settings[key] not in builtin_names:
            plugins[key] = _resolve_plugin(kind, group, settings[key], builtin_names, installed_only)
    if classifier := plugins.get("classifier"):
        create_estimator(str(classifier), classifier.value, 0)  # Fails before any features are computed.
    return convert_settings(recipe_type, settings, plugins)


def _resolve_plugin(
    kind: str, group: str, source: object, builtin_names: Iterable[str], installed_only: bool
) -> Plugin:
    if isinstance(source, str):
        return Plugin(source, load_plugin(kind, group, source, builtin_names, installed_only=installed_only))
    return source if isinstance(source, Plugin) else Plugin(None, source)


def _interpret_plugin(plugin: Plugin) -> tuple[type[Recipe], dict[str, object]]:
    """Return the recipe class that `plugin` stands for, and the settings that it implies."""
    value, settings = plugin.value, dict[str, object]()
    if isinstance(value, Recipe):
        settings, value = get_field_values(value), get_original_type(value)
    # A model stores `Recipe.name`, so it could not be loaded again if that differed from the entry point's name.
    entry_point_name = plugin.reference if ":" not in (plugin.reference or ":") else None
    if isinstance(value, type) and issubclass(value, Recipe):
        if isinstance(name := getattr(value, "name", None), str) and entry_point_name in (None, name):
            return wrap_recipe_type(value), settings
    elif not entry_point_name and (isinstance(value, FeatureSet) or is_estimator(value)):
        key = "features" if isinstance(value, FeatureSet) else "classifier"
        return resolve_name(_BUILTIN_RECIPES["classifier"]), {key: plugin}
    if entry_point_name:
        raise WearerError(f"the entry point {plugin} is not a subclass of Recipe with name={entry_point_name!r}")
    raise WearerError(f"{plugin} is not a subclass of Recipe with a name, a FeatureSet, or a scikit-learn classifier")
