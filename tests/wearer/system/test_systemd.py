import os
import socket
import subprocess
import sys

import pytest

from wearer.system import systemd

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd requires Linux")


@pytest.fixture(params=["file", "abstract"])
def manager(request, home, tmp_path_factory, monkeypatch):
    """A datagram socket that NOTIFY_SOCKET points to."""
    path = str(tmp_path_factory.mktemp("systemd") / "notify")
    monkeypatch.setenv("NOTIFY_SOCKET", path if request.param == "file" else f"@{path}")
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(path if request.param == "file" else f"\0{path}")
        listener.settimeout(30)
        yield listener


def test_daemon_sends_ready_watchdog_and_stopping(manager, daemon):
    daemon_process = daemon(env={"WATCHDOG_USEC": "400000"})
    assert manager.recv(100) == b"READY=1"
    assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
    daemon_process.process.terminate()
    assert set(iter(lambda: manager.recv(100), b"STOPPING=1")) <= {b"WATCHDOG=1"}
    assert daemon_process.process.wait() == 0


def test_full_or_closed_notify_socket_does_not_block(manager):
    for _ in range(2000):
        systemd.notify_service_manager("WATCHDOG=1")
    assert manager.recv(100) == b"WATCHDOG=1"
    manager.close()
    systemd.notify_service_manager("WATCHDOG=1")


def test_watchdog_applies_only_to_watchdog_pid(monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", "never used")
    monkeypatch.setenv("WATCHDOG_USEC", "1500000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    assert systemd.get_watchdog_timeout_s() == 1.5
    monkeypatch.setenv("WATCHDOG_PID", str(os.getppid()))
    assert systemd.get_watchdog_timeout_s() is None
    monkeypatch.delenv("WATCHDOG_PID")
    monkeypatch.delenv("NOTIFY_SOCKET")
    assert systemd.get_watchdog_timeout_s() is None


@pytest.mark.parametrize(("journal_file", "expected"), [("output", "True"), ("other", "False")])
def test_journal_stream_must_identify_stdout(tmp_path, journal_file, expected):
    for name in ("output", "other"):
        (tmp_path / name).touch()
    stat = (tmp_path / journal_file).stat()
    with (tmp_path / "output").open("w") as output:
        subprocess.run(
            [sys.executable, "-c", "from wearer.system.systemd import *; print(is_stdout_journal())"],
            env=os.environ | {"JOURNAL_STREAM": f"{stat.st_dev}:{stat.st_ino}"},
            stdout=output,
        )
    assert (tmp_path / "output").read_text().strip() == expected
