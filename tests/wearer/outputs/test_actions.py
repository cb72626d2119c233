import os
import re
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from harness import wait_until
from wearer import WearerError
from wearer.outputs.actions import ActionSink
from wearer.protocol.events import WearerChangedEvent

SHELL_NAME = "$(touch injected) `touch injected`; '\" %s"


def create_change(user, is_replay=False):
    return WearerChangedEvent("s", 1.0, user, None, is_replay)


def read_documented_example(language):
    page = (Path(__file__).parents[3] / "docs" / "history.md").read_text("utf-8")
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.skipif(os.name != "posix", reason="sh and symbolic links")
def test_documented_examples_work_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "switch.py").write_text(read_documented_example("python"))
    commands = [sys.executable, "~/switch.py", "~"], tomllib.loads(read_documented_example("toml"))["on_change"]
    for change, expected_text, expected_profile in [
        (create_change("Anna"), "Anna", "saves-anna"),
        (create_change("Ben", is_replay=True), "Anna", "saves-anna"),
        (create_change(SHELL_NAME), SHELL_NAME, "saves-anna"),
        (create_change("Ben"), "Ben", "saves-ben"),
        (create_change(None), "nobody", "saves-ben"),
    ]:
        for command in commands:
            ActionSink(command, 60).handle_event(change)
        assert Path("now-playing.txt").read_text() == f"{expected_text}\n"
        assert Path("saves").readlink().name == expected_profile
    assert not Path("injected").exists()


@pytest.mark.parametrize(
    ("command", "cause"), [(["./absent"], "could not be started"), ([sys.executable, "-c", "exit(3)"], "status 3")]
)
def test_failure_names_its_cause(command, cause):
    with pytest.raises(WearerError, match=cause):
        ActionSink(command, 60).handle_event(create_change("Anna"))


@pytest.mark.skipif(os.name != "posix", reason="sh")
def test_timeout_kills_the_program_and_its_children(tmp_path):
    with pytest.raises(WearerError, match="on_change_timeout_s = 2"):
        ActionSink(["sh", "-c", 'sleep 600 & echo $! > "$0"; wait', str(tmp_path / "pid")], 2).handle_event(
            create_change("Anna")
        )
    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: all(p.pid != pid or p.info["status"] == "zombie" for p in psutil.process_iter(["status"])))
