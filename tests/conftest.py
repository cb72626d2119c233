import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from harness import PERSON_NAMES, WEARER_COMMAND, DaemonProcess
lazy from wearer import Wearer, simulate

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

# There is one pytest-xdist worker per core. The workers, and the processes that they start, inherit these limits.
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# Otherwise each `wearer` process would compile its modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def shared():
    """The directory of real recordings next to the checkout. The test is skipped if it is absent."""
    path = Path(__file__).parents[2] / "shared"
    if not (path / "datasets").is_dir():
        pytest.skip(f"{path / 'datasets'} does not exist")
    return path


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The path of an empty home, which is also the value of WEARER_HOME."""
    monkeypatch.setenv("WEARER_HOME", str(tmp_path / "home"))
    for name in ("JOURNAL_STREAM", "NOTIFY_SOCKET", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def _trained_home_template(tmp_path_factory):
    wearer = Wearer(tmp_path_factory.mktemp("trained"))
    for person_index, name in enumerate(PERSON_NAMES):
        for seed in (0, 1):
            wearer.add(simulate(person_index, 40, rate=72, seed=seed), name)
    wearer.train()
    return wearer.home.root


@pytest.fixture
def trained(home, _trained_home_template):
    """A `Wearer` on `home`, with two simulated recordings of each of `PERSON_NAMES` and a trained default model."""
    shutil.copytree(_trained_home_template, home)
    return Wearer(home)


@pytest.fixture
def cli(home):
    """A function that runs `wearer` as a process. It asserts no traceback, and exit status 0 unless `check=False`."""

    def run_command(*arguments, check=True, input="", env=None, cwd=None):
        result = subprocess.run(
            [*WEARER_COMMAND, *map(str, arguments)],
            input=input,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONUTF8": "1"} | (env or {}),
            cwd=cwd,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result

    return run_command


@pytest.fixture
def daemon(home):
    """A function that starts a `DaemonProcess` and waits until it is ready. Each is killed after the test."""
    processes = []

    def start_daemon(*flags, **options):
        processes.append(DaemonProcess(*flags, **options))
        processes[-1].wait_for_event("ready")
        return processes[-1]

    yield start_daemon
    for process in processes:
        process.kill()
