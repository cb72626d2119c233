"""Test helpers: the daemon as a process, and a publisher that is written from `docs/wire.md` alone."""

import copy
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time

import msgpack
import zmq

lazy from wearer.formats.tables import get_required_columns, write_table
lazy from wearer_models.core.samples import concatenate_samples
lazy from wearer_models.simulation import simulate

WEARER_COMMAND = [sys.executable, "-m", "wearer"]
PERSON_NAMES = ("Amber", "Birch", "Cedar")
"""The names of the simulated people 0, 1 and 2 in the `trained` home."""


def simulate_samples(person_index, duration_s, rate_hz=72, seed=7, start_s=0.0):
    """Return simulated samples that start at `start_s`. The `trained` home uses the seeds 0 and 1."""
    samples = concatenate_samples(simulate(person_index, duration_s, rate_hz, seed))
    return copy.replace(samples, time=samples.time + start_s)


def save_samples(path, samples):
    """Write `samples` as a table, and return `path`."""
    write_table(path, [samples], get_required_columns([samples]))
    return path


def find_files_containing(directory, text):
    """Return the files under `directory` that contain `text`, ignoring ASCII case."""
    pattern = text.lower().encode()
    return [path for path in directory.rglob("*") if path.is_file() and pattern in path.read_bytes().lower()]


def find_free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_until(predicate, timeout_s=60, poll_interval_s=0.05):
    """Call `predicate` every `poll_interval_s` seconds, and return its first truthy result."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := predicate()):
        assert time.monotonic() < deadline_s, f"{predicate!r} was still false after timeout_s={timeout_s}"
        time.sleep(poll_interval_s)
    return result


class DaemonProcess:
    """Runs `wearer run --json`. `events` holds the events that `wait_for_event` and `stop` have read so far."""

    def __init__(self, *flags, address=None, env=None, **popen_options):
        self.address = address or find_free_address()
        self.events = []
        self._lines = queue.Queue()
        self.process = subprocess.Popen(
            [*WEARER_COMMAND, "run", "--json", "--listen", self.address, *map(str, flags)],
            stdout=subprocess.PIPE,
            env=os.environ | (env or {}),
            **popen_options,
        )
        threading.Thread(target=self._read_output, daemon=True).start()

    def _read_output(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self._lines.put(line)
        self._lines.put(None)

    def wait_for_event(self, name, timeout_s=60, **fields):
        """Return the next event called `name` that has the values in `fields`."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            try:
                line = self._lines.get(timeout=max(deadline_s - time.monotonic(), 0))
            except queue.Empty:
                line = None
            assert line, f"no {name} event with {fields} arrived; the last events were {self.events[-5:]}"
            self.events.append(event := json.loads(line))
            if event["event"] == name and all(event.get(key) == value for key, value in fields.items()):
                return event

    def get_events(self, *names):
        return [event for event in self.events if event["event"] in names]

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number`, read the remaining events, and return the exit status."""
        self.process.send_signal(signal_number)
        self.events += map(json.loads, iter(lambda: self._lines.get(timeout=60), None))
        return self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()


class RawPublisher:
    """Sends one stream's messages, blocking and without validation. It shares no code with `wearer.protocol`."""

    def __init__(self, address, stream_id="test"):
        self.stream_id = stream_id
        self.seq = 0
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.PUSH)
        self.socket.linger = self.socket.sndtimeo = 30_000
        self.socket.connect(address)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self._context.destroy(linger=0 if error_type else None)

    def send_message(self, message_type, **fields):
        self.socket.send(msgpack.packb({"v": 1, "type": message_type, "stream": self.stream_id, **fields}))

    def send_samples(self, samples):
        """Send every part of each sample, including the untracked ones."""
        for row, (time_s, values) in enumerate(zip(samples.time.tolist(), samples.values, strict=True)):
            marker = {"marker": samples.markers[row]} if row in samples.markers else {}
            data = values.tobytes()
            self.send_message(
                "sample", seq=self.seq, time=time_s, pc_ns=time.time_ns(), parts=8191, data=data, **marker
            )
            self.seq += 1

    def send_end(self):
        self.send_message("end", seq=self.seq)
