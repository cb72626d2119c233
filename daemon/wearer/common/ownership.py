"""Recognizes the files that Wearer created, by their paths relative to the home."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ID = r"\d{8}-\d{6}-[0-9a-f]{6}"
_GENERATED_PATH = re.compile(
    rf"""(recordings|damaged)/{_ID}\.(parquet|journal|json)(\.part)?
    | (models|damaged)/{_ID}\.npz(\.part)? | models/active(\.part)?
    | (damaged/)?catalogue\.sqlite(-wal|-shm|-journal)?(\.part)?
    | cache/features/[^/]+/[0-9a-f]{{16}}\.npz(\.part)? | cache/studies/[0-9a-f]{{24}}/.+
    | scratch/\d{{1,9}}-[0-9a-f]{{12}}(\.parquet|\.journal)?
    | paused | (daemon|edit|probe)\.lock""",
    re.VERBOSE,
)
_DIRECTORY_NAMES = ("recordings", "models", "cache", "damaged", "scratch")
# The user's own configuration, and what file managers and mkfs create in an otherwise empty directory.
_NEUTRAL_NAMES = ("settings.toml", "layouts", "lost+found", ".DS_Store", ".directory", "desktop.ini", "Thumbs.db")


def is_generated_path(root: Path, path: Path) -> bool:
    """Return whether Wearer generates files with the name and directory of `path` in the home `root`."""
    return bool(_GENERATED_PATH.fullmatch(path.relative_to(root).as_posix()))


def scan_directory(root: Path, directory: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file under `directory`, and its `is_generated_path`. Only `directory` itself may be a link."""
    for parent, _, names in directory.walk():
        prefix = parent.relative_to(root).as_posix()
        for name in sorted(names):
            yield parent / name, bool(_GENERATED_PATH.fullmatch(f"{prefix}/{name}"))


def find_foreign_path(root: Path) -> Path | None:
    """Return a path that shows that the unmarked directory `root` is not a home, or None if it may be adopted.

    A directory with Wearer's catalogue, a recording or a model is a home, whatever else it contains.
    """
    catalogue, foreign_paths = root / "catalogue.sqlite", []
    with suppress(FileNotFoundError), catalogue.open("rb") as file:
        # SQLite stores the schema in the first page. Opening a connection could modify a foreign database.
        if b"CREATE TABLE chores" in (first_page := file.read(4096)):
            return None
        foreign_paths += [catalogue] if first_page else []
    for entry in sorted(root.iterdir()):
        if entry.name in _DIRECTORY_NAMES and entry.is_dir():
            for path, is_generated in scan_directory(root, entry):
                if not is_generated:
                    foreign_paths.append(path)
                elif re.fullmatch(_ID, path.stem):
                    return None
        elif entry.name not in _NEUTRAL_NAMES and not is_generated_path(root, entry):
            foreign_paths.append(entry)
    return next(iter(foreign_paths), None)
