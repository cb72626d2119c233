"""The daemon lock. The system releases it when its process ends, and a copy of the lock file is not locked."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

lazy import filelock

from wearer.common.home import Home, HomeMovedError
from wearer_models.core.errors import WearerError

_PROBE_TIMEOUT_S = 30.0


class DaemonRunningError(WearerError):
    """Another process holds the daemon lock."""


@contextmanager
def hold_daemon_lock(home: Home) -> Iterator[None]:
    """Hold the daemon lock of `home` and pin its identity, or raise `DaemonRunningError`.

    `daemon.json` is deleted before and after the block.
    """
    lock = filelock.FileLock(home.daemon_lock, timeout=0, mode=0o600)
    try:
        with _serialize_probes(home):
            try:
                lock.acquire()
            except filelock.Timeout:
                message = f"a daemon is already running on {home.root}; stop it, or set another WEARER_HOME"
                raise DaemonRunningError(message) from None
            home.pin_identity()
            # In a copied home, this file has the addresses of the original's daemon.
            home.connection_info.unlink(missing_ok=True)
        yield
    finally:
        if lock.is_locked:
            with suppress(HomeMovedError, OSError):
                home.verify_identity()
                home.connection_info.unlink()
            lock.release()


def is_daemon_running(home: Home) -> bool:
    """Return whether a process holds the daemon lock. If so, `daemon.json` is either that process's or missing."""
    if not home.daemon_lock.exists():
        return False
    with _serialize_probes(home):
        try:
            with filelock.FileLock(home.daemon_lock, timeout=0, mode=0o600):
                return False
        except filelock.Timeout:
            return True


def _serialize_probes(home: Home) -> AbstractContextManager[object]:
    """Return the lock that guards each attempt on the daemon lock, so that a probe is never mistaken for a daemon."""
    return filelock.FileLock(home.probe_lock, timeout=_PROBE_TIMEOUT_S, mode=0o600, poll_interval=0.005)
