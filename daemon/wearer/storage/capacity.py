"""The size limit of the archive, and the recording time that remains below it."""

import time
from collections.abc import Sequence
from pathlib import Path

from wearer.common.files import DiskSpace, get_disk_space, get_total_size
from wearer.common.home import Home
from wearer.common.text import format_size
from wearer.formats.records import Recording

DEFAULT_BYTES_PER_HOUR = 576e6
"""The rate of a stream with all four sensor groups."""
_MIN_MEASURED_DURATION_S = 60.0
_MEASURED_RECORDING_COUNT = 20
_RESCAN_INTERVAL_S = 60.0
_RESUME_FRACTION = 0.95
"""Compaction shrinks the journal that reached the limit. Without hysteresis, that alone would resume recording."""


class SizeLimit:
    """Compares the size of `recordings/` with `max_archive_gb`. The value 0 disables the limit."""

    def __init__(self, home: Home, max_archive_gb: float) -> None:
        self._home, self._max_archive_gb = home, max_archive_gb
        self._is_reached = False
        self._scan_key: tuple[int, float] | None = None
        self._journal_paths: list[Path] = []
        self._other_bytes = 0

    def find_problem(self) -> str | None:
        """Return a message for the user if unlabeled samples must not be archived, otherwise None."""
        if not self._max_archive_gb or not self._home.recordings.is_dir():
            return None
        # Only journals grow, so the other files are measured only when the directory changes, and periodically.
        scan_key = self._home.recordings.stat().st_mtime_ns, time.monotonic() // _RESCAN_INTERVAL_S
        if scan_key != self._scan_key:
            paths = self._home.list_files(self._home.recordings)
            self._scan_key, self._journal_paths = scan_key, [path for path in paths if path.suffix == ".journal"]
            self._other_bytes = get_total_size(path for path in paths if path.suffix != ".journal")
        byte_count = self._other_bytes + get_total_size(self._journal_paths)
        self._is_reached = byte_count >= self._max_archive_gb * 1e9 * (_RESUME_FRACTION if self._is_reached else 1)
        if not self._is_reached:
            return None
        return (
            f"the archive ({format_size(byte_count)}) has reached max_archive_gb = {self._max_archive_gb:g}; "
            "raise that setting, or free space with `wearer delete --unlabelled`"
        )


def get_recording_disk_space(home: Home, min_free_mb: float) -> DiskSpace:
    """Return the space of the file system that contains `recordings/`, which may be a link to another disk."""
    return get_disk_space(home.recordings if home.recordings.is_dir() else home.root, min_free_mb)


def estimate_bytes_per_hour(home: Home, recordings: Sequence[Recording]) -> float:
    """Return the rate of the newest tables that the daemon recorded, or the default if they are too short."""
    recent = [r for r in recordings if r.form == "table" and r.details.source][-_MEASURED_RECORDING_COUNT:]
    duration_s, byte_count = sum(r.seconds for r in recent), get_total_size(home.get_table_path(r.id) for r in recent)
    if duration_s < _MIN_MEASURED_DURATION_S or not byte_count:
        return DEFAULT_BYTES_PER_HOUR
    return byte_count / duration_s * 3600
