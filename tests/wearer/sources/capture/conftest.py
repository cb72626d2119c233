import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PERSON_NAMES, WEARER_COMMAND, simulate_samples, wait_until
from vr_runtimes import Monado, StandInSteamVR, enter_loopback_namespace
from wearer import Wearer, load


def skip_outside_ci(is_available, reason):
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def steamvr(tmp_path):
    """A stand-in for SteamVR, which is not running yet."""
    skip_outside_ci(sys.platform == "linux" and shutil.which("g++"), "the stand-in for SteamVR needs Linux and g++")
    return StandInSteamVR(tmp_path / "steamvr")


@pytest.fixture
def monado(tmp_path_factory):
    """A Monado that is not running yet. The test runs in a network namespace that has only loopback."""
    root = os.environ.get("WEARER_TEST_MONADO")
    skip_outside_ci(root and os.geteuid() == 0, "needs root, and WEARER_TEST_MONADO: see .ci/install-monado")
    with enter_loopback_namespace():
        monado = Monado(Path(root), tmp_path_factory.mktemp("monado"))
        yield monado
        monado.kill()


@pytest.fixture
def household(home, request):
    """A trained `Wearer`, and the name and an unseen recording of one of its people.

    They are real people from another day if the real recordings are present, and simulated people otherwise.
    """
    try:
        directory = request.getfixturevalue("shared") / "datasets/archery"
    except pytest.skip.Exception:
        return request.getfixturevalue("trained"), PERSON_NAMES[1], simulate_samples(1, 60)
    wearer, paths = Wearer(home), {path.name[:3]: path for path in sorted(directory.glob("*-day2.parquet"))}
    for name in paths:
        wearer.add(load(directory / f"{name}-day1.parquet"), name)
    model = wearer.train()

    def get_time_to_name_s(name):
        votes = (event for event in model.identify(load(paths[name])) if event["event"] == "vote")
        return next((vote["t"] for vote in votes if vote["user"]), math.inf)

    name = min(paths, key=get_time_to_name_s)  # A runtime cannot be fed faster than real time.
    return wearer, name, load(paths[name])


class CaptureProcess(subprocess.Popen):
    def __init__(self, log_path, flags, environment, launcher):
        self.log_path = log_path
        with log_path.open("w") as log:
            command = [*launcher, *WEARER_COMMAND, "capture", *flags]
            super().__init__(command, stdin=subprocess.PIPE, stderr=log, env=os.environ | environment)

    def wait_for_message(self, text):
        wait_until(lambda: text in self.log_path.read_text() or self.poll() is not None)
        assert text in self.log_path.read_text()


@pytest.fixture
def capture(home, tmp_path):
    """A function that starts `wearer capture`, which sees only the runtimes in `environment`."""
    processes = []

    def start_capture(environment, *flags, launcher=()):
        absent_runtimes = dict.fromkeys(("VR_OVERRIDE", "XR_RUNTIME_JSON"), str(tmp_path / "absent"))
        log_path = tmp_path / f"capture-{len(processes)}.log"
        processes.append(CaptureProcess(log_path, flags, absent_runtimes | environment, launcher))
        return processes[-1]

    yield start_capture
    for process in processes:
        with process:
            process.kill()
        print(log := process.log_path.read_text())
        assert "Traceback" not in log
