"""Owner-only files and directories, atomic writes, and disk usage."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple
lazy import hashlib
lazy import secrets
lazy import shutil

_FINGERPRINT_BYTES = 1 << 16


class DiskSpace(NamedTuple):
    free_bytes: int
    reserved_bytes: int
    """Recording stops while `free_bytes` is below this."""


def create_private_directory(path: Path) -> Path:
    """Create `path` and its missing parents with mode 0700. Return its absolute path."""
    path = path.absolute()
    if not path.is_dir():
        if not path.parent.exists():
            create_private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private_file(path: str, flags: int) -> int:
    """An `opener` for `open` that creates files with mode 0600."""
    return os.open(path, flags, 0o600)


@contextmanager
def write_new_file(path: Path) -> Iterator[BinaryIO]:
    """Create `path` with mode 0600 and sync it to disk. If the block raises an exception, delete the file."""
    try:
        with open(path, "xb", opener=open_private_file) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


@contextmanager
def write_atomic_file(path: Path, temporary_path: Path | None = None) -> Iterator[BinaryIO]:
    """Write `temporary_path` (by default a sibling of `path`), and rename it to `path` once it is synced to disk."""
    temporary_path = temporary_path or path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with write_new_file(temporary_path) as file:
            yield file
        move_file(temporary_path, path)
    except OSError as error:
        if error.filename in (None, str(temporary_path), temporary_path):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def get_partial_path(path: Path) -> Path:
    """Return the temporary file through which `move_file` writes `path` from another file system."""
    return path.with_name(f"{path.name}.part")


def move_file(source: Path, destination: Path) -> None:
    """Replace `destination` with `source` atomically, also across file systems."""
    try:
        source.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        (partial_path := get_partial_path(destination)).unlink(missing_ok=True)
        with source.open("rb") as source_file, write_atomic_file(destination, partial_path) as file:
            shutil.copyfileobj(source_file, file)
        source.unlink()


def compute_fingerprint(path: Path) -> str | None:
    """Return a hash of the size and the end of `path`, where Parquet and zip store their index. None if missing."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        offset = file.seek(max(file.seek(0, os.SEEK_END) - _FINGERPRINT_BYTES, 0))
        return hashlib.sha256(b"%d " % offset + file.read()).hexdigest()
    return None


def get_total_size(paths: Iterable[Path]) -> int:
    """Return the total bytes of those `paths` that exist."""
    byte_count = 0
    for path in paths:
        with suppress(FileNotFoundError):
            byte_count += path.stat().st_size
    return byte_count


def get_disk_space(directory: Path, min_free_mb: float) -> DiskSpace:
    """Return the free and reserved bytes of the file system that contains `directory`.

    If `min_free_mb` is 0, the reserve is 2 GB or 10% of the capacity, whichever is smaller.
    """
    usage = shutil.disk_usage(directory)
    return DiskSpace(usage.free, int(min_free_mb * 1e6) or min(2_000_000_000, usage.total // 10))
