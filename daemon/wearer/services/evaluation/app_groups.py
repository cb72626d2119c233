"""Reads the file of `--app-groups`."""

from pathlib import Path

from wearer.common.text import fold_name, normalize_text
from wearer.importers.text_tables import read_text_table
from wearer_models.core.errors import WearerError
from wearer_models.studies.behavr.apps import normalize_app_name


def read_app_groups(path: Path) -> dict[str, str]:
    """Return the group of each normalized app name, from a CSV file with the columns `app` and `group`."""
    groups: dict[str, str] = {}
    first_spellings: dict[str, str] = {}

    def add_row(cells: dict[str, str]) -> None:
        app, group = normalize_text(cells["app"], "the app"), normalize_text(cells["group"], "the group")
        group = first_spellings.setdefault(fold_name(group), group)
        if (existing_group := groups.setdefault(normalize_app_name(app), group)) != group:
            raise WearerError(f"{app} is already in the group {existing_group}")

    read_text_table(path, "a file of app groups", ("app", "group"), (), add_row)
    return groups
