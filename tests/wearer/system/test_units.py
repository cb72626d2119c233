"""Units are written to a temporary directory, and `systemctl` is a stub that logs its arguments."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from wearer.system import units
from wearer_models.core.errors import WearerError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="systemd requires Linux")
SYSTEMD_ANALYZE = shutil.which("systemd-analyze")


@pytest.fixture
def unit_directory(tmp_path, monkeypatch):
    (tmp_path / "systemctl").write_text(f'#!/bin/sh\necho "$*" >> {shlex.quote(str(tmp_path / "calls"))}\n')
    (tmp_path / "systemctl").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "config/systemd/user"


def test_install_starts_units_and_uninstall_removes_only_those(unit_directory, tmp_path, cli):
    assert "The daemon is running" in cli("service", "install", "--capture").stdout
    assert " -m wearer run --capture\n" in (unit_directory / "wearer.service").read_text()
    (unit_directory / "default.target.wants").mkdir()
    (unit_directory / "default.target.wants/wearer.service").symlink_to(unit_directory / "wearer.service")
    (unit_directory / "other.service").touch()
    cli("service", "uninstall")
    assert sorted(path.name for path in unit_directory.rglob("*")) == ["default.target.wants", "other.service"]
    assert "not installed" in cli("service", "uninstall").stdout
    assert (tmp_path / "calls").read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable wearer.service wearer-train.timer",
        "--user restart wearer.service wearer-train.timer",
        "--user stop wearer.service wearer-train.service wearer-train.timer",
        "--user daemon-reload",
    ]


def test_systemctl_failure_is_reported(unit_directory, tmp_path, cli):
    (tmp_path / "systemctl").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n")
    result = cli("service", "install")
    assert re.search("NOT running.*Failed to connect to bus.*systemctl --user enable", result.stderr)
    assert "is running" not in result.stdout
    assert "may still be running" in cli("service", "uninstall").stderr


def test_timer_command_runs_with_installing_home(unit_directory, tmp_path, home, cli):
    cli("service", "install", "--no-start")
    assert not (tmp_path / "calls").exists()
    unit = (unit_directory / "wearer-train.service").read_text()
    assert f'Environment="WEARER_HOME={home}"' in unit
    executable, *arguments = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    result = subprocess.run([executable.removeprefix(":"), *arguments], capture_output=True, text=True, check=True)
    assert "nothing to train" in result.stdout


@pytest.mark.skipif(not SYSTEMD_ANALYZE, reason="needs systemd-analyze")
def test_systemd_parses_units_with_special_characters_in_paths(unit_directory, tmp_path):
    python = tmp_path / "my 100% $HOME é" / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    home = tmp_path / 'a "b" %h\\ @SANDBOX@\nExecStartPre=x'
    units.write_units(home, str(python))

    def verify_units(**environment):
        environment = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path), "LC_ALL": "C.UTF-8"} | environment
        command = [SYSTEMD_ANALYZE, "--user", "verify", *(unit_directory / name for name in units.UNIT_NAMES)]
        return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)

    assert "wearer" not in verify_units().stderr
    assert verify_units(SYSTEMD_LOG_LEVEL="debug").stdout.count(f"Environment: WEARER_HOME={home}\n") >= 2


def test_python_path_with_quote_is_rejected(unit_directory, tmp_path):
    with pytest.raises(WearerError, match="without quotes"):
        units.write_units(tmp_path, "/home/o'brien/python")
    assert not unit_directory.exists()
