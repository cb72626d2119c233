"""`wearer features`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wearer.cli.terminal import open_archive, print_diagnostic, prompt_confirmation
from wearer_models.core.errors import WearerError
lazy from wearer.formats.tables import get_output_suffix, write_columns
lazy from wearer.services.source_lookup import read_source
lazy from wearer_models.features.feature_set import TIME_COLUMN
lazy from wearer_models.recipes.feature_table import compute_feature_table
lazy from wearer_models.recipes.registry import parse_recipes


def run_command(
    source: Annotated[str, Argument(metavar="SOURCE", help="A table file, or a recording's id.")],
    output_path: Annotated[Path, Argument(metavar="OUT", help="Ends in .parquet or .csv.")],
    recipe_text: Annotated[
        str, Option("--recipe", metavar="'NAME KEY=VALUE...'", help="A recipe or module:attribute, with any settings.")
    ] = "default",
    force: Annotated[bool, Option("--force", "--yes", "-y", help="Overwrite OUT without asking.")] = False,
) -> None:
    """Write a recipe's features, one row per block."""
    get_output_suffix(output_path)
    (recipe,) = parse_recipes([recipe_text]).values()
    if output_path.is_file() and not force and not prompt_confirmation(f"{output_path} exists. Overwrite it?"):
        raise WearerError(f"{output_path} was not overwritten")
    with open_archive() as archive:
        table = compute_feature_table(recipe, read_source(archive, source))
    if len(table) == 1:
        raise WearerError(f"{source} has no block that the recipe {recipe_text} can use")
    write_columns(output_path, table)
    print_diagnostic(f"Wrote {len(table[TIME_COLUMN])} blocks of {len(table) - 1} features to {output_path}")
