"""The daemon under load: all four groups at 270 Hz, 20 people enrolled, the default recipe, archiving on."""

import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import zmq
from support import Receiver, connect_publisher, generate_frames, measure_command, print_measurement, sleep_until

from wearer.formats.tables import get_required_columns, write_table
from wearer_models.simulation import simulate

STREAM_COUNT = 32


def _measure_real_time(kind, wearer, seconds):
    """Return the CPU fraction, and the latencies in ms from sending a block's closing sample to reading its vote."""
    send_times_s = {}
    with Receiver(kind, wearer) as receiver:
        with connect_publisher(receiver) as push:
            time.sleep(1)
            start_s, start_cpu_s = time.perf_counter(), receiver.get_cpu_time_s()
            for sample_time_s, frame in generate_frames(kind, seconds):
                sleep_until(start_s + sample_time_s)
                send_times_s.setdefault(int(sample_time_s), time.perf_counter())
                push.send(frame)
            cpu_fraction = (receiver.get_cpu_time_s() - start_cpu_s) / (time.perf_counter() - start_s)
        return cpu_fraction, [
            1000 * (receiver.vote_times_s[t] - sent) for t, sent in send_times_s.items() if t in receiver.vote_times_s
        ]


def measure_single_stream(wearer, scale):
    floor, _ = _measure_real_time("floor", wearer, 60 * scale)
    papers, papers_ms = _measure_real_time("papers", wearer, 30 * scale)
    daemon, daemon_ms = _measure_real_time("daemon", wearer, 150 * scale)
    print_measurement("CPU, one headset: floor, papers", f"{floor:.2%}, {papers:.2%} of a core")
    print_measurement(
        "CPU, one headset: daemon", f"{daemon:.2%} of a core, {daemon / floor:.2f}x the floor", "at most 2x"
    )
    median, p99 = np.percentile(daemon_ms, [50, 99])
    print_measurement("closing sample to vote: papers", f"median {np.median(papers_ms):.1f} ms")
    print_measurement("closing sample to vote: daemon, p99", f"{p99:.2f} ms", "under 5 ms")
    print_measurement(
        "closing sample to vote: daemon, median",
        f"{median:.2f} ms, {np.median(papers_ms) / median:.1f}x shorter",
        "10x",
    )


def measure_idle_cost(wearer, scale):
    with Receiver("daemon", wearer) as daemon:
        time.sleep(5)
        before = daemon.get_cpu_time_s()
        time.sleep(60 * scale)
        print_measurement(
            "CPU, idle", f"{(daemon.get_cpu_time_s() - before) / (60 * scale):.3%} of a core", "under 0.1%"
        )
        print_measurement("start to ready", f"{daemon.startup_s:.2f} s", "under 1 s")
    print_measurement(
        "wearer --help", f"{np.median([measure_command(wearer, '--help')[0] for _ in range(9)]):.3f} s", "under 0.2 s"
    )


def measure_replay_speed(wearer, scale):
    with Receiver("papers", wearer) as papers:
        with connect_publisher(papers) as push:
            start_s = time.perf_counter()
            for _, frame in generate_frames("papers", 60 * scale):
                push.send(frame)
        papers_speed = 60 * scale / (time.perf_counter() - start_s)
    seconds, path = 600 * scale, wearer.home.root / "replay.parquet"
    write_table(path, simulate(3, seconds, seed=6), get_required_columns(simulate(3, 60, seed=6)))
    with Receiver("daemon", wearer) as daemon:
        start_s = time.perf_counter()
        measure_command(wearer, "replay", path, "--speed", 0)
        assert daemon.end_semaphore.acquire(timeout=600)
        speed = seconds / (time.perf_counter() - start_s)
        while not sum(daemon.process.cpu_times()[2:4]):
            time.sleep(0.2)
        compaction_cpu_fraction = sum(daemon.process.cpu_times()[2:4]) / seconds
    print_measurement("replay at speed 0: papers", f"{papers_speed:.1f}x real time")
    print_measurement(
        "replay at speed 0: `wearer replay` into the daemon",
        f"{speed:.0f}x real time, {speed / papers_speed:.1f}x the papers",
        "100x, 10x",
    )
    print_measurement("journal compaction", f"{compaction_cpu_fraction:.2%} of a core for the stream's length")


def measure_concurrent_streams(wearer, scale):
    seconds, refused_count, current_process = 40 * scale, 0, psutil.Process()
    cores = current_process.cpu_affinity()
    with Receiver("daemon", wearer) as daemon:
        for thread in daemon.process.threads():
            psutil.Process(thread.id).cpu_affinity(cores[:1])
        current_process.cpu_affinity(cores[-1:])
        with ExitStack() as stack:
            names = [f"headset-{index}" for index in range(STREAM_COUNT)]
            sockets = [stack.enter_context(connect_publisher(daemon, name)) for name in names]
            start_s, start_cpu_s = time.perf_counter(), daemon.get_cpu_time_s()
            for frames in zip(*(generate_frames("daemon", seconds, name) for name in names), strict=True):
                sleep_until(start_s + frames[0][0])
                for push, (_, frame) in zip(sockets, frames, strict=True):
                    try:
                        push.send(frame, zmq.DONTWAIT)
                    except zmq.Again:
                        refused_count += 1
            cpu_fraction = (daemon.get_cpu_time_s() - start_cpu_s) / (time.perf_counter() - start_s)
        current_process.cpu_affinity(cores)
        last = int(seconds) - 1
        dropped, delay_s = (
            max(refused_count, sum(end["dropped"] for end in daemon.end_events)),
            daemon.vote_times_s[last] - start_s - last,
        )
    print_measurement(
        f"{STREAM_COUNT} headsets on one core",
        f"{dropped} dropped, {cpu_fraction:.0%} of it, last vote {delay_s:.2f} s late",
        "none dropped",
    )


def measure_memory(wearer, scale):
    seconds, sizes, maintenance_mb = 8 * 3600 * scale, [], 0
    with Receiver("daemon", wearer) as daemon, connect_publisher(daemon) as push:
        for index, (_, frame) in enumerate(generate_frames("daemon", seconds)):
            push.send(frame)
            if not index % 10_000:
                sizes.append(daemon.process.memory_info().rss / 1e6)
                for child in daemon.process.children():
                    with suppress(psutil.NoSuchProcess):
                        maintenance_mb = max(maintenance_mb, child.memory_info().rss / 1e6)
    first, *_, last = (max(eighth) for eighth in np.array_split(sizes, 8))
    print_measurement(
        f"memory over {seconds / 3600:g} h of stream: first and last eighth",
        f"{first:.0f} MB, {last:.0f} MB",
        "under 200 MB, flat",
    )
    print_measurement("memory of the process that writes the tables", f"{maintenance_mb:.0f} MB")
