"""Converts and validates the settings of a recipe, which may come from JSON, TOML or the command line."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any
lazy from difflib import get_close_matches

import msgspec
from msgspec.inspect import BoolType, DataclassType, FloatType, IntType, type_info

from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Recipe

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TEXT_PARSERS: dict[type, Callable[[str], object]] = {
    BoolType: lambda text: _BOOLEANS[text.lower()],
    IntType: int,
    FloatType: float,
}
"""msgspec parses only JSON literals, but users also type `yes` and `.5`."""


def convert_settings(recipe_type: type[Recipe], settings: Mapping[str, object], plugins: Mapping[str, Any]) -> Recipe:
    """Construct `recipe_type` from `settings`, checked against the types and `msgspec.Meta` limits of its fields.

    `plugins` contains the loaded objects that replace some values of `settings`.
    """
    try:
        schema = type_info(recipe_type)
    except (NameError, TypeError) as error:
        raise WearerError(f"the recipe {recipe_type.name} has a setting of an unsupported type: {error}") from None
    if missing_names := ", ".join(sorted(recipe_type.__abstractmethods__)):
        raise WearerError(f"the recipe {recipe_type.name} does not implement {missing_names}")
    assert isinstance(schema, DataclassType)
    field_types, values = {field.name: type(field.type) for field in schema.fields}, dict(settings)
    for key, value in settings.items():
        if key not in field_types:
            hint = "".join(f"did you mean {match!r}? " for match in get_close_matches(key, field_types, 1))
            available = ", ".join(field_types)
            raise WearerError(f"the recipe {recipe_type.name} has no setting {key!r}; {hint}it has {available}")
        with suppress(KeyError, ValueError):  # msgspec reports a value that stays unparsed.
            values[key] = _TEXT_PARSERS[field_types[key]](str(value))
    if "block_s" in values:
        values.setdefault("hop_s", values["block_s"])
    values = {key: value for key, value in values.items() if key not in plugins}
    try:
        return replace(msgspec.convert(values, recipe_type), **plugins)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `$.")
        subject = f"setting {key}={settings[key]!r}" if (key := path.removesuffix("`")) in settings else "settings"
        raise WearerError(f"invalid {subject} for the recipe {recipe_type.name}: {reason}") from None


def get_field_values(recipe: Recipe) -> dict[str, Any]:
    """Return the value of each setting of `recipe`, without copying it."""
    return {field.name: getattr(recipe, field.name) for field in fields(recipe)}


def parse_choices(setting_name: str, text: str, choices: Collection[str]) -> tuple[str, ...]:
    """Return the `choices` that `text` lists, in the order of `choices`. Raise `WearerError` for any other word.

    >>> parse_choices("devices", "Right, head", ["head", "left", "right"])
    ('head', 'right')
    """
    words = text.lower().replace(",", " ").split()
    if not words or set(words) - set(choices):
        raise WearerError(f"{setting_name} takes one or more of {', '.join(choices)}, comma-separated, not {text!r}")
    return tuple(choice for choice in choices if choice in words)
