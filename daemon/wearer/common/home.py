"""The home: the owner-only directory that contains all stored data."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO
lazy import secrets

lazy import platformdirs
lazy import psutil

from wearer.common.files import create_private_directory, move_file, open_private_file, write_atomic_file
from wearer.common.ownership import find_foreign_path, scan_directory
from wearer_models.core.errors import WearerError


class HomeMovedError(WearerError):
    """The path of a home no longer leads to the directory that was opened."""

    def __init__(self, root: Path) -> None:
        super().__init__(f"the home {root} was moved, replaced or deleted")


class Home:
    """The paths under `root`, which defaults to `WEARER_HOME` and then to the platform's data directory.

    The constructor creates `root` unless `create` is false, marks it, and restricts it to mode 0700. It raises
    `WearerError` and changes nothing if `root` is a non-empty directory that is not a home.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None, create: bool = True) -> None:
        root = root or os.environ.get("WEARER_HOME") or platformdirs.user_data_path("wearer", appauthor=False)
        self.root = Path(root).expanduser().absolute()
        self.marker = self.root / "wearer-home.id"
        self.settings = self.root / "settings.toml"
        self.layouts = self.root / "layouts"
        self.catalogue = self.root / "catalogue.sqlite"
        self.recordings = self.root / "recordings"
        self.models = self.root / "models"
        self.active_model = self.models / "active"
        self.cache = self.root / "cache"
        self.feature_cache = self.cache / "features"
        self.study_cache = self.cache / "studies"
        self.damaged = self.root / "damaged"
        self.scratch = self.root / "scratch"
        self.paused = self.root / "paused"
        self.connection_info = self.root / "daemon.json"
        self.daemon_lock = self.root / "daemon.lock"
        self.edit_lock = self.root / "edit.lock"
        self.probe_lock = self.root / "probe.lock"
        if not create and not self.root.is_dir():
            raise HomeMovedError(self.root)
        self._claim_root()
        self._pinned_identity: tuple[int, int, bytes] | None = None

    def _claim_root(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise WearerError(f"{self.root} is not a directory; set WEARER_HOME to a new or empty directory")
        create_private_directory(self.root)
        if not self.marker.exists():
            # A concurrent process may write the marker during the search.
            if (path := find_foreign_path(self.root)) and not self.marker.exists():
                raise WearerError(
                    f"{self.root} is not a Wearer home and is not empty (it contains {path.relative_to(self.root)}); "
                    "set WEARER_HOME to a new or empty directory"
                )
            # A home on a full or read-only disk remains readable.
            with suppress(OSError), open(self.marker, "xb", opener=open_private_file) as file:
                file.write(f"{secrets.token_hex(16)}\n".encode())
        if self.root.stat().st_mode & 0o077:
            self.root.chmod(0o700)

    def _read_identity(self) -> tuple[int, int, bytes]:
        """The inode distinguishes the home from a copy, and the marker's id from a new home that reuses the inode."""
        status = self.root.stat()
        return status.st_dev, status.st_ino, self.marker.read_bytes() if self.marker.exists() else b""

    def pin_identity(self) -> None:
        """Make `verify_identity` also reject any other directory that later takes the path `root`."""
        self._pinned_identity = self._read_identity()

    def verify_identity(self) -> None:
        """Raise `HomeMovedError` if `root` no longer exists, or is not the directory of `pin_identity`."""
        with suppress(FileNotFoundError):
            identity = self._read_identity()
            # The marker may have been written only after the pinning, if the disk was full.
            if self._pinned_identity in (None, identity, (*identity[:2], b"")):
                return
        raise HomeMovedError(self.root)

    def verify_links(self) -> None:
        """Raise `WearerError` if a subdirectory is a dangling link, whose files would otherwise seem deleted."""
        for path in (self.recordings, self.models, self.cache, self.damaged, self.scratch):
            if not path.exists() and (path.is_symlink() or path.is_junction()):
                raise WearerError(f"{path} is a link to {path.readlink()}, which is missing; is its disk mounted?")

    def is_paused(self) -> bool:
        """Return whether the pause flag is set, or is unreadable because the home has moved."""
        is_paused = self.paused.exists()
        try:
            self.verify_identity()
        except HomeMovedError:
            return True
        return is_paused

    def get_table_path(self, recording_id: str) -> Path:
        return self.recordings / f"{recording_id}.parquet"

    def get_journal_path(self, recording_id: str) -> Path:
        return self.recordings / f"{recording_id}.journal"

    def get_sidecar_path(self, recording_id: str) -> Path:
        return self.recordings / f"{recording_id}.json"

    def get_feature_directory(self, recording_id: str) -> Path:
        return self.feature_cache / recording_id

    def get_model_path(self, model_id: str) -> Path:
        return self.models / f"{model_id}.npz"

    def get_relative_path(self, path: Path) -> str:
        """Return `path` relative to `root`, with forward slashes."""
        return path.relative_to(self.root).as_posix()

    def list_files(self, directory: Path) -> list[Path]:
        """Return the files under `directory` whose names Wearer generates. Any other file is the user's."""
        return [path for path, is_generated in scan_directory(self.root, directory) if is_generated]

    def create_directory(self, path: Path) -> Path:
        """Create the subdirectory `path` with mode 0700, and return it. A home that has moved is not recreated."""
        self.verify_identity()
        return create_private_directory(path)

    def delete_directory(self, directory: Path) -> None:
        """Delete the `list_files` of `directory`, and the directories that this empties. Raise the first error last."""
        errors = []
        for path in self.list_files(directory):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                errors.append(error)
            with suppress(OSError):
                for parent in path.relative_to(directory).parents[:-1]:
                    (directory / parent).rmdir()
        with suppress(OSError):
            directory.rmdir()
        if errors:
            raise errors[0]

    def create_scratch_path(self, suffix: str = "") -> Path:
        """Return an unused path for a temporary file. Its name starts with the id of this process."""
        return self.create_directory(self.scratch) / f"{os.getpid()}-{secrets.token_hex(6)}{suffix}"

    def find_orphaned_scratch_files(self) -> list[Path]:
        """Return the temporary files whose process has exited."""
        paths = self.list_files(self.scratch)
        return [path for path in paths if not psutil.pid_exists(int(path.name.partition("-")[0]))]

    def write_file(self, path: Path) -> AbstractContextManager[BinaryIO]:
        """Write `path` atomically, through a temporary file in `scratch`."""
        self.create_directory(path.parent)
        return write_atomic_file(path, self.create_scratch_path())

    def move_to_quarantine(self, path: Path) -> Path:
        """Move `path` into `damaged`, and return its new path."""
        move_file(path, destination := self.create_directory(self.damaged) / path.name)
        return destination
