import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CRATE_DIRECTORY = Path(__file__).parents[2] / "hooks" / "tap"


@pytest.fixture(scope="session")
def pipe_executable():
    if not shutil.which("cargo"):
        fail_or_skip = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        fail_or_skip("building the tap requires cargo on PATH")
    command = ["cargo", "build", "--example", "pipe", "--message-format", "json-render-diagnostics"]
    build_output = subprocess.run(command, cwd=CRATE_DIRECTORY, stdout=subprocess.PIPE, check=True).stdout
    return next(path for line in build_output.splitlines() if (path := json.loads(line).get("executable")))


class TapProcess:
    """The real tap, driven by hooks/tap/examples/pipe.rs instead of ALVR."""

    def __init__(self, executable, address, tap_value, allowed_accounts):
        environment = {name: value for name, value in os.environ.items() if name != "WEARER_TAP"}
        environment |= {"WEARER_TAP_ADDRESS": address, "WEARER_TAP_ALLOWED_ACCOUNTS": allowed_accounts}
        environment |= {"WEARER_TAP": tap_value} if tap_value else {}
        self.process = subprocess.Popen(
            [executable], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def send_line(self, line):
        print(line, file=self.process.stdin)

    def send_sample(self, nanoseconds, *flags, **parts):
        floats = (f"{name}={','.join(map(str, values))}" for name, values in parts.items())
        self.send_line(" ".join(["sample", str(nanoseconds), *flags, *floats]))

    def wait_for_log(self, text):
        return next(line for line in self.process.stdout if text in line)

    def finish_stream(self):
        """Close standard input, wait for the process to exit, and return the unread log."""
        self.process.stdin.close()
        log = self.process.stdout.read()
        assert self.process.wait() == 0
        return log


@pytest.fixture
def start_tap(pipe_executable):
    taps = []

    def start_process(address, tap_value="on", allowed_accounts=""):
        taps.append(TapProcess(pipe_executable, address, tap_value, allowed_accounts))
        return taps[-1]

    yield start_process
    for tap in taps:
        with tap.process:
            tap.process.kill()
