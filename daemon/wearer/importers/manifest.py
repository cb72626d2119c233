"""Reads manifests: CSV files that list recordings with their labels."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from wearer.common.text import fold_name, normalize_text
from wearer.importers.patterns import LABEL_NAMES
from wearer.importers.text_tables import read_text_table
from wearer_models.core.errors import WearerError

_ROLE_ALIASES = {"enrol": "enrol", "enroll": "enrol", "test": "test"}


@dataclass(frozen=True)
class ManifestEntry:
    """One manifest row. The field names are the column names."""

    file: Path
    user: str
    app: str | None = None
    role: str | None = None
    """`enrol` or `test`."""
    setting: str | None = None
    dominant_hand: str | None = None


def parse_role(text: str) -> str:
    """Return the stored spelling of the role `text`: `enrol` or `test`."""
    if (role := _ROLE_ALIASES.get(unicodedata.normalize("NFKC", text).casefold())) is None:
        raise WearerError(f"the role must be enrol or test, not {text!r}")
    return role


def read_manifest(path: Path) -> list[ManifestEntry]:
    """Return the rows of the manifest at `path`, without opening the files that it lists.

    Cells remain strings, and an empty cell is None. Labels that differ only in case take their first spelling.
    """
    entries = []
    spellings: dict[tuple[str, str], str] = {}

    def add_entry(cells: dict[str, str]) -> None:
        labels = {name: normalize_text(cells[name], f"the {name}") for name in LABEL_NAMES if name in cells}
        labels = {name: spellings.setdefault((name, fold_name(text)), text) for name, text in labels.items()}
        if "role" in labels:
            labels["role"] = parse_role(labels["role"])
        if "dominant_hand" in labels:
            labels["dominant_hand"] = labels["dominant_hand"].casefold()
        # Accept Windows path separators on every platform.
        entries.append(ManifestEntry(path.parent / cells["file"].replace("\\", "/"), **labels))

    read_text_table(path, "a manifest", ("file", "user"), LABEL_NAMES, add_entry)
    if not entries:
        raise WearerError(f"{path} lists no files")
    return entries
