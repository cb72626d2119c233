"""The optional file `settings.toml`. `docs/daemon.md` describes each key."""

import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from wearer.common.addresses import DEFAULT_ADDRESS, parse_loopback_address
from wearer.common.home import Home
from wearer.common.validation import convert_table
from wearer_models.core.errors import WearerError
lazy from wearer_models.core.protocols import Recipe
lazy from wearer_models.recipes.registry import create_recipe, validate_storable

type Positive = Annotated[float, Meta(gt=0, lt=1e12)]
type NonNegative = Annotated[float, Meta(ge=0, lt=1e12)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """The attribute names are the keys of the file."""

    listen: str = DEFAULT_ADDRESS
    timeout_s: Positive = 5.0
    record: bool = True
    min_free_mb: NonNegative = 0.0
    expire_unlabelled_days: NonNegative = 0.0
    max_archive_gb: NonNegative = 20.0
    history: bool = True
    notices: bool = True
    headset_notices: bool = True
    overlay_address: str = ""
    on_change: list[str] = []
    on_change_timeout_s: Positive = 30.0
    allowed_accounts: list[str] = []
    capture_runtime: Literal["auto", "openvr", "openxr"] = "auto"
    capture_groups: tuple[Literal["body", "eyes", "hands", "face"], ...] = ("body", "eyes", "hands", "face")
    capture_vrcft: bool = False
    log_names: bool = False
    enrol_seconds: Positive = 90.0
    recipe: str = "default"
    recipes: dict[str, dict[str, Any]] = {}
    """The settings of each recipe, by its name."""

    def __post_init__(self) -> None:
        structs.force_setattr(self, "listen", parse_loopback_address(self.listen))
        for name in self.recipes:
            self.create_recipe(name)

    def create_recipe(self, name: str | None = None, overrides: Mapping[str, object] | None = None) -> Recipe:
        """Create the recipe `name` (by default `self.recipe`) to train, from its settings and `overrides`."""
        name = name or self.recipe
        recipe = create_recipe(name, {**self.recipes.get(name, {}), **(overrides or {})})
        validate_storable(recipe)
        return recipe


def load_settings(home: Home, **overrides: object) -> Settings:
    """Read the settings of `home`, and apply each of `overrides` that is not None."""
    source = f"{home.settings}: "
    try:
        table = tomllib.loads(home.settings.read_text("utf-8-sig")) if home.settings.exists() else {}
        convert_table(table, Settings)
        source = ""  # The file is valid, so any further error is in `overrides`.
        return convert_table(table | {key: value for key, value in overrides.items() if value is not None}, Settings)
    except (ValueError, RecursionError, WearerError) as error:
        raise WearerError(f"{source}{error}") from None
