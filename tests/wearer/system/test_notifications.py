import json
import sys
import threading

import psutil
import pytest

from wearer.system.notifications import show_notification

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires a fake notify-send")


def wait_for_notifications():
    for thread in threading.enumerate():
        if thread.name == "notification":
            thread.join()


def test_text_is_escaped_and_call_does_not_block(tmp_path, monkeypatch):
    executable = tmp_path / "notify-send"
    executable.write_text(
        f"#!{sys.executable}\n"
        "import json, os, pathlib, sys, time\n"
        "directory = pathlib.Path(sys.argv[0]).parent\n"
        "while not (directory / 'unblock').exists(): time.sleep(0.01)\n"
        "(directory / 'shown').write_text(json.dumps([os.getpid(), sys.argv[1:]]))\n"
    )
    executable.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    show_notification("--help <b>$(id)\\n")
    (tmp_path / "unblock").touch()
    wait_for_notifications()
    pid, arguments = json.loads((tmp_path / "shown").read_text())
    assert arguments[-3:] == ["--", "Wearer", "--help &lt;b&gt;$(id)\\\\n"]
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("text", ["Recording", "a\0b", "\ud800"])
def test_missing_notify_send_raises_no_exception(tmp_path, monkeypatch, text):
    exceptions = []
    monkeypatch.setattr(threading, "excepthook", exceptions.append)
    monkeypatch.setenv("PATH", str(tmp_path))
    show_notification(text)
    wait_for_notifications()
    assert exceptions == []
