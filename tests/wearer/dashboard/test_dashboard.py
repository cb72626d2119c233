import asyncio
import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from rich.cells import cell_len

from harness import WEARER_COMMAND, RawPublisher, simulate_samples
from wearer import Wearer
from wearer.common.home import Home
from wearer.dashboard.app import Dashboard
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate

MARKUP_NAME = "[/]\x1b[2J咖啡[red]" + "long " * 30


async def wait_for_screen(app, pattern, timeout_s=60):
    """Return the text of the screen of `app` once the regular expression `pattern` matches it."""
    deadline = time.monotonic() + timeout_s
    while True:
        screen = "\n".join(strip.text for strip in app.screen._compositor.render_strips())
        if re.search(pattern, screen, re.DOTALL):
            return screen
        assert time.monotonic() < deadline, screen
        await asyncio.sleep(0.05)


def publish_stream(daemon_process, stream_id, person_index):
    with RawPublisher(daemon_process.address, stream_id) as publisher:
        samples = concatenate_samples(simulate(person_index, 15, 90))
        publisher.send_samples(samples[:100])
        publisher.seq += 7
        publisher.send_samples(samples[100:])


def test_dashboard_shows_two_streams_in_80x24_and_reconnects(daemon):
    for person_index, name in enumerate(("Anna", MARKUP_NAME)):
        Wearer().add(simulate(person_index, 40, 90), name)
    Wearer().train()

    async def run_dashboard():
        app = Dashboard(Home())
        async with app.run_test(size=(80, 24)) as pilot:
            await wait_for_screen(app, "no daemon is running")
            daemon_process = daemon("--timeout", 60)
            await wait_for_screen(app, "2 enrolled.*Waiting for a headset")
            publish_stream(daemon_process, "left", 0)
            publish_stream(daemon_process, "right", 1)
            screen = await wait_for_screen(
                app, r"left.*votes  ·*A+ .*7 dropped.*right.*votes  ·*a+ .*7 dropped.*q quits"
            )
            assert [cell_len(line) for line in screen.splitlines()] == [80] * 24
            assert re.search(r"Anna +━+─* +\d+% +body +\d+ Hz  Anna", screen)
            assert screen.count("● recording") == 2
            assert r"[/]\x1b[2J咖啡[red]long" in screen
            assert "\x1b" not in screen

            daemon_process.kill()
            assert "Anna" not in await wait_for_screen(app, "no daemon is running")
            daemon_process = daemon("--timeout", 60, "--no-record")
            await wait_for_screen(app, "Waiting for a headset")
            publish_stream(daemon_process, "again", 0)
            await wait_for_screen(app, "again.*not recording.*blocks A")
            await wait_for_screen(app, r"Silent for \d+ s")
            await pilot.press("q")
        assert app.return_code == 0

    asyncio.run(run_dashboard())


def test_keys_enroll_undo_and_relabel_the_current_interval(daemon, trained):
    daemon_process, model_id = daemon("--timeout", 600), trained.model().id
    guest_samples = simulate_samples(5, 65, start_s=31)

    def list_new_labels():
        labels = [label for recording in trained.recordings() for label in recording.labels][6:]
        return [(label.person.name, round(label.start_s), round(label.stop_s)) for label in labels]

    async def run_dashboard(publisher):
        app = Dashboard(Home())
        async with app.run_test(size=(80, 24)) as pilot:
            await wait_for_screen(app, "1:30 · .*This is:  1 Amber  2 Birch  3 Cedar")
            await pilot.press("n", *"[q]1", "enter")
            await wait_for_screen(app, r"Enrolled \[q\]1 from 0:59")
            assert list_new_labels() == [("[q]1", 31, 90)]
            assert "[q]1" in trained.model().people

            await pilot.press("u")
            await wait_for_screen(app, "Undone")
            assert (list_new_labels(), trained.model().id) == ([], model_id)

            publisher.send_samples(guest_samples[-6 * 72 :])
            await wait_for_screen(app, "● recording.*1:36 · ")
            await pilot.press("3")
            await wait_for_screen(app, "Learned 1:05 as Cedar")
            assert list_new_labels() == [("Cedar", 31, 90), ("Cedar", 0, 6)]

    with RawPublisher(daemon_process.address) as publisher:
        publisher.send_samples(simulate_samples(0, 30))
        guest_samples.markers[0] = "headset_off"
        publisher.send_samples(guest_samples[: -6 * 72])
        asyncio.run(run_dashboard(publisher))


@pytest.mark.skipif(os.name != "posix", reason="pseudoterminals")
@pytest.mark.parametrize("signal_number", [None, signal.SIGTERM])
def test_watch_exits_cleanly_and_restores_the_terminal(daemon, signal_number):
    daemon()
    controller_fd, terminal_fd = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal_fd)
    terminal = os.fdopen(controller_fd, "r+b", 0)
    with subprocess.Popen([*WEARER_COMMAND, "watch"], **streams) as process, terminal:
        os.close(terminal_fd)
        output = b""
        while b"Waiting for a headset" not in output:
            output += terminal.read(4096)
        process.send_signal(signal_number) if signal_number else terminal.write(b"q")
        with suppress(OSError):  # Linux reports the end of a pseudoterminal as EIO.
            while chunk := terminal.read(4096):
                output += chunk
        assert process.wait() == 0
    _, leave_alternate_screen, remainder = output.rpartition(b"\x1b[?1049l")
    assert leave_alternate_screen
    assert not re.sub(rb"\x1b\[[^a-zA-Z]*[a-zA-Z]", b"", remainder).strip()


def test_watch_requires_a_terminal(cli):
    assert "needs a terminal" in cli("watch", check=False).stderr
