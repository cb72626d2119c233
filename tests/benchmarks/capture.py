"""Measures the CPU time of `wearer capture`: PYTHONPATH=tests python tests/benchmarks/capture.py

The reference is a Python loop that only wakes at the same rate. Monado is included if WEARER_TEST_MONADO is set.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from support import WEARER_COMMAND, print_measurement

from harness import DaemonProcess, simulate_samples
from vr_runtimes import Monado, StandInSteamVR, enter_loopback_namespace, interpolate_track
from wearer.sources.capture.loop import RATE_HZ

WARM_UP_S, DURATION_S = 10, 30
REFERENCE_COMMAND = [sys.executable, "-c", f"import time\nwhile True: time.sleep(1 / {RATE_HZ})"]


def measure_capture(name, environment, *flags, launcher=()):
    daemon = DaemonProcess("--no-record")
    daemon.wait_for_event("ready")
    command = [*launcher, *WEARER_COMMAND, "capture", *flags]
    processes = [
        psutil.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL),
        psutil.Popen(REFERENCE_COMMAND),
    ]
    try:
        time.sleep(WARM_UP_S)
        starts_s = [sum(process.cpu_times()[:2]) for process in processes]
        time.sleep(DURATION_S)
        cost, reference = (
            (sum(process.cpu_times()[:2]) - start_s) / DURATION_S
            for process, start_s in zip(processes, starts_s, strict=True)
        )
        memory_mb = processes[0].memory_info().rss / 1e6
    finally:
        for process in processes:
            process.terminate()
            process.wait()
        daemon.stop()
    sample_count = sum(event["samples"] for event in daemon.get_events("stream_end"))
    value = f"{cost:.2%} of a core, {cost / reference:.1f}x the reference, {memory_mb:.0f} MB, {sample_count} samples"
    print_measurement(name, value, "under 3%")


with tempfile.TemporaryDirectory() as directory:
    os.environ["WEARER_HOME"] = f"{directory}/home"
    track = interpolate_track(simulate_samples(0, 150))
    steamvr = StandInSteamVR(Path(directory, "steamvr"))
    measure_capture("waiting for SteamVR", steamvr.environment)
    steamvr.play_track(track)
    steamvr.state["is_running"] = True
    measure_capture("OpenVR stand-in", steamvr.environment)
    if root := os.environ.get("WEARER_TEST_MONADO"):
        with enter_loopback_namespace():
            monado, stop = Monado(Path(root), Path(directory)), threading.Event()
            try:
                monado.start()
                threading.Thread(target=monado.play_track, args=(track, stop)).start()
                measure_capture("Monado, body", monado.environment, "--groups", "body", launcher=monado.launcher)
                measure_capture("Monado, body and hands", monado.environment, launcher=monado.launcher)
            finally:
                stop.set()
                monado.kill()
