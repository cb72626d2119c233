"""Reads the state of a home, and pauses or resumes it."""

from contextlib import suppress

from msgspec import Struct, field

from wearer.common.files import get_total_size
from wearer.common.home import Home
from wearer.common.progress import MessageCallback
from wearer.config.settings import Settings, load_settings
from wearer.protocol import client
from wearer.protocol.status import DaemonStatus
from wearer_models.core.errors import WearerError
lazy from wearer.services.editing import notify_daemon
lazy from wearer.storage.archive import Archive
lazy from wearer.storage.capacity import estimate_bytes_per_hour, get_recording_disk_space


class ArchiveTotals(Struct):
    """The size of an archive. The encoded names are the keys of `wearer status --json`."""

    recording_count: int = field(name="recordings")
    unlabeled_count: int = field(name="unlabelled")
    person_count: int = field(name="people")
    duration_s: float = field(name="seconds")
    byte_count: int = field(name="bytes")
    max_byte_count: int | None = field(name="max_bytes")
    """The size limit, or None if it is disabled."""
    remaining_hours: float = field(name="hours_left")
    """The recording time until the size limit or the disk reserve is reached, at the rate of recent recordings."""


def compute_archive_totals(archive: Archive) -> ArchiveTotals:
    home, recordings = archive.home, archive.list_recordings()
    try:
        settings = load_settings(home)
    except WearerError as error:
        archive.warn(f"warning: {error}; the hours left assume the default settings")
        settings = Settings()
    byte_count, max_byte_count = get_total_size(home.list_files(home.recordings)), round(settings.max_archive_gb * 1e9)
    space = get_recording_disk_space(home, settings.min_free_mb)
    available_bytes = space.free_bytes - space.reserved_bytes
    if max_byte_count:
        available_bytes = min(available_bytes, max_byte_count - byte_count)
    return ArchiveTotals(
        recording_count=len(recordings),
        unlabeled_count=sum(not recording.labels for recording in recordings),
        person_count=len(archive.list_people()),
        duration_s=sum(recording.seconds for recording in recordings),
        byte_count=byte_count,
        max_byte_count=max_byte_count or None,
        remaining_hours=max(available_bytes, 0) / estimate_bytes_per_hour(home, recordings),
    )


def find_daemon_status(home: Home) -> DaemonStatus | None:
    """Return the status of the daemon of `home`, or None if none is running."""
    with suppress(client.NoDaemonError):
        return client.get_status(home)
    return None


def set_paused(home: Home, is_paused: bool, warn: MessageCallback) -> bool:
    """Store the pause state of `home` and notify its daemon. Return whether a daemon is running."""
    if is_paused:
        home.paused.touch(0o600)
    else:
        home.paused.unlink(missing_ok=True)
    return notify_daemon(home, warn)
