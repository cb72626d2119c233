"""Shared benchmark code: the processes under test and the load generator."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import msgpack
import psutil
import zmq

from wearer import Wearer, simulate
from wearer.protocol.wire import Encoder, StreamDescription
from wearer_models.core.samples import concatenate_samples

PERSON_COUNT = 20
RATE_HZ = 270
LOOP_S = 60
WEARER_COMMAND = [sys.executable, "-m", "wearer"]


def print_measurement(measure, value, target=""):
    print(f"{measure:<58} {value:<44} {target}".rstrip(), flush=True)


def create_enrolled_home(directory):
    wearer = Wearer(directory)
    for person in range(PERSON_COUNT):
        wearer.add(simulate(person, 60, rate=72), f"sim-{person}")
    wearer.train()
    wearer.home.settings.write_text("notices = false")
    return wearer


class Receiver:
    """A process that receives samples and prints events. `kind` is "daemon", "floor" or "papers"."""

    def __init__(self, kind, wearer):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        self.kind, root = kind, str(wearer.home.root)
        reference = [sys.executable, Path(__file__).with_name(f"{kind}.py"), self.address, root, str(PERSON_COUNT)]
        command = [*WEARER_COMMAND, "run", "--json", "--listen", self.address] if kind == "daemon" else reference
        start_s = time.perf_counter()
        self.process = psutil.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | {"WEARER_HOME": root}
        )
        assert json.loads(self.process.stdout.readline())["event"] == "ready"
        self.startup_s = time.perf_counter() - start_s
        self.vote_times_s = {}
        self.end_events = []
        self.end_semaphore = threading.Semaphore(0)
        threading.Thread(target=self._read_events, daemon=True).start()

    def _read_events(self):
        for line in self.process.stdout:
            received_s, event = time.perf_counter(), json.loads(line)
            if event["event"] == "vote":
                self.vote_times_s[event["t"]] = received_s
            elif event["event"] == "stream_end":
                self.end_events.append(event)
                self.end_semaphore.release()

    def get_cpu_time_s(self):
        return sum(self.process.cpu_times()[:2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


@cache
def _encode_messages():
    """Return an unseen session of an enrolled person, as wire messages and as the papers' lists of floats."""
    samples = concatenate_samples(simulate(7, LOOP_S, RATE_HZ, seed=5))
    messages = map(msgpack.unpackb, Encoder("bench", StreamDescription()).encode_samples(samples))
    lists = (
        {"type": "sample", "time": t, "values": v}
        for t, v in zip(samples.time.tolist(), samples.values.tolist(), strict=True)
    )
    return list(messages), list(lists)


def generate_frames(kind, seconds, stream="bench"):
    """Yield the timestamp and the encoded frame of each sample in `seconds` of stream, for a receiver of `kind`."""
    pack, seq = msgpack.Packer().pack, 0
    for offset_s in range(0, int(seconds) + 1, LOOP_S):
        for message in _encode_messages()[kind == "papers"]:
            if (sample_time_s := offset_s + message["time"]) >= seconds:
                return
            yield sample_time_s, pack(message | {"stream": stream, "seq": seq, "time": sample_time_s})
            seq += 1


@contextmanager
def connect_publisher(receiver, stream="bench"):
    """Yield a socket connected to `receiver`. On exit, end `stream` and wait for the `stream_end` event."""
    _encode_messages()
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.immediate, push.sndhwm = True, 256
        push.connect(receiver.address)
        push.poll(10_000, zmq.POLLOUT)
        yield push
        push.send(msgpack.packb({"v": 1, "type": "end", "stream": stream, "seq": 0}))
    assert receiver.end_semaphore.acquire(timeout=600)


def sleep_until(deadline_s):
    if (remaining_s := deadline_s - time.perf_counter()) > 0:
        time.sleep(remaining_s)


def measure_command(wearer, *arguments):
    """Run the command `arguments`, and return its duration in seconds and its peak memory in MB."""
    env, peak_bytes, start_s = os.environ | {"WEARER_HOME": str(wearer.home.root)}, 0, time.perf_counter()
    process = psutil.Popen(
        [*WEARER_COMMAND, *map(str, arguments)], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.004)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start_s, peak_bytes / 1e6
