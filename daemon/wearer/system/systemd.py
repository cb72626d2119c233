"""The client side of systemd's service protocol: sd_notify(3), sd_watchdog_enabled(3) and systemd.exec(5)."""

import contextlib
import os
import socket
import sys


def notify_service_manager(state: str) -> None:
    """Send `state`, such as `READY=1`, to NOTIFY_SOCKET if it is set. Never blocks or raises."""
    address = os.environ.get("NOTIFY_SOCKET")
    if sys.platform != "win32" and address:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


def get_watchdog_timeout_s() -> float | None:
    """Return this process's watchdog timeout, or None. Send `WATCHDOG=1` at least twice per timeout."""
    timeout_us, own_pid = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    is_watched = "NOTIFY_SOCKET" in os.environ and os.environ.get("WATCHDOG_PID", own_pid) == own_pid
    if sys.platform != "win32" and is_watched and timeout_us.isdecimal():
        return int(timeout_us) / 1e6 or None
    return None


def is_stdout_journal() -> bool:
    """Return whether JOURNAL_STREAM identifies standard output. Terminals inherit the variable, so it may not."""
    try:
        stat = os.fstat(1)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stat.st_dev}:{stat.st_ino}"
