"""Recording, votes and commands continue while the log or the catalogue blocks."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace
lazy import termios

import pytest

from harness import WEARER_COMMAND, RawPublisher, simulate_samples, wait_until
from strategies import assert_samples_equal
from wearer.protocol import client
from wearer.protocol.events import Event, WarningEvent
from wearer.server.sinks import QueuedSink
from wearer.server.workers import CallbackQueue, Worker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs terminals, signals and pipes of a chosen size")


@contextmanager
def run_daemon(wearer, stdout):
    """Yield the process and its address."""
    command = [*WEARER_COMMAND, "run", "--json", "--listen", "127.0.0.1:0", "--timeout", "600"]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        try:
            yield process, wait_until(lambda: client.read_connection_info(wearer.home)).listen
        finally:
            process.kill()


@pytest.mark.parametrize("output", ["stopped terminal", "unread pipe"])
def test_blocked_output_stops_neither_recording_nor_commands(cli, trained, output):
    samples, (controller, terminal) = simulate_samples(1, 32), os.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    with run_daemon(trained, terminal if output == "stopped terminal" else subprocess.PIPE) as (process, address):
        with RawPublisher(address) as publisher:
            publisher.send_samples(samples)
        wait_until(lambda: [s.sample_count for s in client.get_status(trained.home).streams] == [len(samples)])
        cli("pause")
        assert client.get_status(trained.home).paused
        process.terminate()
        assert process.wait(60) == 0
    os.close(controller), os.close(terminal)
    assert_samples_equal(trained.read(trained.recordings()[-1].id), samples)


def test_exit_of_the_log_reader_stops_the_daemon_cleanly(trained):
    samples = simulate_samples(1, 5)
    with run_daemon(trained, subprocess.PIPE) as (process, address), RawPublisher(address) as publisher:
        publisher.send_samples(samples[:100])
        assert any("recording_start" in line for line in process.stdout)
        process.stdout.close()
        publisher.socket.linger = 0
        publisher.send_samples(samples[100:])
        assert process.wait(60) == 0
        [line] = process.stderr.readlines()
    assert "reader of its standard output has exited" in line
    recording = trained.recordings()[-1]
    assert recording.form != "open"
    assert_samples_equal(trained.read(recording.id), samples[: max(recording.samples, 100)])


@pytest.mark.parametrize("statement", ["BEGIN", "BEGIN EXCLUSIVE"])
def test_outside_transaction_stops_no_vote_and_loses_no_sample(daemon, trained, statement):
    process, samples = daemon("--timeout", 600), simulate_samples(1, 12)
    process.wait_for_event("model")
    with closing(sqlite3.connect(trained.home.catalogue, autocommit=True)) as outside:
        outside.execute(statement)
        outside.execute("SELECT * FROM sqlite_master").fetchall()
        with RawPublisher(process.address) as publisher:
            publisher.send_samples(samples)
        process.wait_for_event("vote", t=11.0, timeout_s=40)
        assert client.get_status(trained.home).streams
    assert process.stop() == 0
    assert_samples_equal(trained.read(trained.recordings()[-1].id), samples)


def test_full_queue_counts_and_reports_its_drops():
    is_unblocked, delivered, reported_counts = threading.Event(), [], []
    sink = SimpleNamespace(handle_event=lambda event: is_unblocked.wait() and delivered.append(event.message))
    queued = QueuedSink(sink, Event, Worker("test", CallbackQueue()), 4, pytest.fail, reported_counts.append)
    for index in range(10):
        queued.handle_event(WarningEvent(message=str(index)))
    assert (queued.dropped_count, queued.worker.finish_jobs(0.01)) == (6, False)
    is_unblocked.set()
    assert queued.worker.finish_jobs(60)
    queued.handle_event(WarningEvent(message="10"))
    assert queued.worker.finish_jobs(60)
    assert (delivered, reported_counts) == (["0", "1", "2", "3", "10"], [6])
