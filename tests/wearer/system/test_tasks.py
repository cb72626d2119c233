"""The Windows tasks, on Linux: `schtasks` is a stub that stores each task's XML in a file with the task's name."""

import ctypes
import shlex
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from harness import find_free_address, wait_until
from wearer.cli import service
from wearer.common.home import Home
from wearer.protocol import client
from wearer.system import console, tasks
from wearer_models.core.errors import WearerError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stub is a shell script")
SCHTASKS_STUB = """#!/bin/sh
cd "$(dirname "$0")/tasks"
case $1 in
    /Create) cp "$6" "$4" ;;
    /Delete) rm "$4" ;;
    /Run) test -f "$3" && touch ../running ;;
    /End) rm ../running ;;
    /Query) test -f "$3" ;;
esac
"""


@pytest.fixture
def task_directory(tmp_path, monkeypatch):
    (tmp_path / "schtasks").write_text(SCHTASKS_STUB)
    (tmp_path / "schtasks").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("WEARER_HOME", str(tmp_path / "A & B é"))
    monkeypatch.setattr(service, "sys", SimpleNamespace(platform="win32", executable=r"C:\My Apps\python.exe"))
    (tmp_path / "tasks").mkdir()
    return tmp_path / "tasks"


def test_install_creates_windowless_tasks_and_uninstall_removes_them(task_directory):
    service.run_install(capture=True)
    assert (task_directory.parent / "running").exists()
    expected_commands = (["run", "--capture"], ["train", "--if-new", "--keep-better"])
    for name, command in zip(tasks.get_task_names(), expected_commands, strict=True):
        task = ElementTree.parse(task_directory / name)
        assert task.findtext(".//{*}Command") == r'"C:\My Apps\pythonw.exe"'
        assert shlex.split(task.findtext(".//{*}Arguments"))[2:] == [
            "wearer.cli.windowless",
            str(Home().root),
            *command,
        ]
        assert task.findtext(".//{*}DisallowStartIfOnBatteries") == "false"
    service.run_uninstall()
    assert not [*task_directory.iterdir(), *task_directory.parent.glob("running")]


def test_path_that_the_task_scheduler_would_expand_is_rejected(task_directory):
    with pytest.raises(WearerError, match="%TEMP%"):
        tasks.register_tasks(PureWindowsPath(r"C:\%TEMP%\wearer"), r"C:\python.exe", [])


def test_windowless_daemon_runs_without_standard_streams_and_logs_errors(home, tmp_path):
    task_home = Home(tmp_path / "task home")
    code = "import runpy, sys; sys.stdin = sys.stdout = sys.stderr = None; runpy.run_module(%r, run_name='__main__')"
    command = [sys.executable, "-c", code % "wearer.cli.windowless", task_home.root, "run", "--listen"]
    assert subprocess.run([*command, "invalid"]).returncode == 1
    assert "not an address" in (task_home.root / "service.log").read_text()
    with subprocess.Popen([*command, address := find_free_address()]) as process:
        try:
            wait_until(lambda: client.read_connection_info(task_home))
            assert client.get_status(task_home).listen == address
        finally:
            process.terminate()
    assert process.returncode == 0


def test_quick_edit_is_disabled_and_restored(monkeypatch):
    modes = [0x1F7]

    def get_console_mode(_, mode_reference):
        mode_reference._obj.value = modes[-1]
        return True

    kernel = SimpleNamespace(
        GetStdHandle=lambda _: 3, GetConsoleMode=get_console_mode, SetConsoleMode=lambda _, mode: modes.append(mode)
    )
    monkeypatch.setattr(ctypes, "WinDLL", lambda _: kernel, raising=False)
    monkeypatch.setattr(console, "sys", SimpleNamespace(platform="win32"))
    with console.disable_quick_edit():
        assert modes[-1] == 0x1B7
    assert modes[-1] == 0x1F7
