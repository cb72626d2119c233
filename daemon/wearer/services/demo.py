"""Enrolls simulated people in a temporary home and identifies one of them through a real daemon."""

import os
import subprocess
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory

from wearer.common.home import Home
from wearer.common.progress import MessageCallback
from wearer.protocol import client
from wearer.protocol.events import StreamEndEvent, VoteEvent
from wearer.protocol.wire import StreamDescription
from wearer.services.training import train_model
from wearer.sources.replay import replay_samples
from wearer.storage.archive import Archive
from wearer_models.core.errors import WearerError
from wearer_models.recipes.registry import create_recipe
from wearer_models.simulation import simulate

_PERSON_NAMES = ("sim-amber", "sim-birch", "sim-cedar")
_EVENT_TIMEOUT_S = 10
WEARER_NAME = _PERSON_NAMES[1]


def run_demo(duration_s: float, report_message: MessageCallback) -> str | None:
    """Stream `duration_s` seconds of `WEARER_NAME` in real time, and return the name in the last vote, if any.

    The daemon is a child process that logs to this process's standard output.
    """
    with TemporaryDirectory(prefix="wearer-demo-", ignore_cleanup_errors=True) as directory:
        home = Home(directory)
        home.settings.touch(0o600)
        home.settings.write_text("notices = false\nmin_free_mb = 100\n")
        with Archive(home, report_message) as archive:
            for person_index, name in enumerate(_PERSON_NAMES):
                report_message(f"Enrolling {name}")
                for seed in (0, 1):
                    archive.add_recording(simulate(person_index, 40, rate=216, seed=seed), name)
        report_message("Training")
        train_model(home, create_recipe("default"))

        report_message(f"Starting the daemon, and streaming new samples of {WEARER_NAME} through its socket:")
        command = [sys.executable, "-P", "-m", "wearer", "run", "--listen", "tcp://127.0.0.1:0", "--log-names"]
        with subprocess.Popen(command, env=os.environ | {"WEARER_HOME": directory}) as daemon:
            try:
                while not (connection := client.read_connection_info(home)):
                    with suppress(subprocess.TimeoutExpired):
                        raise WearerError(f"the demo's daemon exited with status {daemon.wait(0.05)}")
                with client.Subscription(home) as subscription:
                    batches = simulate(_PERSON_NAMES.index(WEARER_NAME), duration_s, seed=2)
                    replay_samples(batches, connection.listen, 1.0, StreamDescription("simulator"), report_message)
                    return _receive_last_user(subscription)
            finally:
                daemon.terminate()


def _receive_last_user(subscription: client.Subscription) -> str | None:
    user = None
    while (event := subscription.receive_event(_EVENT_TIMEOUT_S)) and not isinstance(event, StreamEndEvent):
        if isinstance(event, VoteEvent):
            user = event.user
    return user
