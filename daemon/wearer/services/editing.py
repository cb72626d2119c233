"""Coordinates changes to a home with other commands and with a running daemon."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from wearer.common.home import Home
from wearer.common.locks import DaemonRunningError, hold_daemon_lock
from wearer.common.progress import MessageCallback, ProgressReporter
from wearer.formats.records import Recording
from wearer.protocol import client
from wearer.storage.archive import Archive
from wearer.storage.maintenance import close_abandoned_journals
from wearer_models.core.errors import WearerError

_LOCK_NOTICE_DELAY_S = 5.0
_CLAIM_TIMEOUT_S = 0.5


def notify_daemon(home: Home, warn: MessageCallback) -> bool:
    """Make the daemon reload the active model, the names and the pause state. Return whether a daemon is running.

    The change is already stored, so a daemon that does not respond causes a call to `warn`, not an exception.
    """
    try:
        return client.refresh_daemon(home)
    except WearerError as error:
        warn(f"warning: the daemon may still use its previous model, names and pause state: {error}")
        return True


@contextmanager
def hold_edit_lock(home: Home, warn: MessageCallback) -> Iterator[None]:
    """Hold the edit lock of `home`, which is reentrant within a thread. It must never be held at a prompt.

    The lock serializes changes to labels, models and the feature cache, so that nothing is derived from data that is
    being deleted.
    """
    lock = FileLock(home.edit_lock, mode=0o600, is_singleton=True)
    try:
        lock.acquire(timeout=_LOCK_NOTICE_DELAY_S)
    except Timeout:
        warn("Waiting for another Wearer command to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lock_edits(home: Home, warn: MessageCallback) -> Iterator[None]:
    """Hold the edit lock of `home`, then notify the daemon."""
    try:
        with hold_edit_lock(home, warn):
            yield
    finally:
        notify_daemon(home, warn)


@contextmanager
def inspect_archive(home: Home, progress: ProgressReporter) -> Iterator[Archive]:
    """Open the archive of `home` under the edit lock, to plan a change. Warnings go to `progress`."""
    with hold_edit_lock(home, progress.report_message), Archive(home, progress.report_message) as archive:
        yield archive


@contextmanager
def edit_archive(home: Home, progress: ProgressReporter) -> Iterator[Archive]:
    """Open the archive of `home` under `lock_edits`, to commit a change. Warnings go to `progress`."""
    with lock_edits(home, progress.report_message), Archive(home, progress.report_message) as archive:
        yield archive


@contextmanager
def claim_enrollment(home: Home, stream_id: str, enrollment_id: str) -> Iterator[None]:
    """Reserve the stream `stream_id`, and protect the recordings of `enrollment_id` from other commands."""
    home.create_directory(home.scratch)
    paths = [_get_claim_path(home, key) for key in (stream_id, enrollment_id)]
    with ExitStack() as stack:
        for path in paths:
            try:
                stack.enter_context(FileLock(path, timeout=_CLAIM_TIMEOUT_S, mode=0o600))
            except Timeout:
                raise WearerError(f"another `wearer enroll` is using the stream {stream_id!r}") from None
            stack.callback(_delete_claim, path)
        yield


def is_being_enrolled(home: Home, recording: Recording) -> bool:
    """Return whether `recording` belongs to a `wearer enroll` that is still running."""
    if not recording.enrolment or not (path := _get_claim_path(home, recording.enrolment)).exists():
        return False
    with suppress(Timeout), FileLock(path, timeout=0, mode=0o600):
        _delete_claim(path)
        return False
    return True


def check_not_enrolling(home: Home, recordings: Iterable[Recording]) -> None:
    """Raise `WearerError` if one of `recordings` belongs to a running enrollment."""
    for recording in recordings:
        if is_being_enrolled(home, recording):
            raise WearerError(f"`wearer enroll` is using the recording {recording.id}; let it finish, or cancel it")


def _get_claim_path(home: Home, key: str) -> Path:
    return home.scratch / f"enroll-{hashlib.sha256(key.encode()).hexdigest()[:16]}.lock"


def _delete_claim(path: Path) -> None:
    with suppress(OSError):  # Windows cannot delete a held lock file, and FileLock deletes it there on release.
        path.unlink()


def close_recordings(archive: Archive, recordings: Iterable[Recording] | None = None) -> None:
    """Close the open ones of `recordings` (default: all), so that they can be edited.

    The daemon continues their streams in new recordings.
    """
    recordings = archive.list_recordings(form="open") if recordings is None else recordings
    if not (open_ids := {recording.id for recording in recordings if recording.form == "open"}):
        return
    try:
        for stream in client.get_status(archive.home).streams:
            if stream.recording_id in open_ids:
                client.send_command(archive.home, "split", stream_id=stream.stream_id)
    except client.NoDaemonError:
        with suppress(DaemonRunningError), hold_daemon_lock(archive.home):
            close_abandoned_journals(archive)
    if open_ids := open_ids & {recording.id for recording in archive.list_recordings(form="open")}:
        raise WearerError(f"the daemon has not closed the recording {open_ids.pop()}; stop it and try again")
