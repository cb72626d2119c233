"""Benchmarks Wearer against two references in one run: python tests/benchmarks [NAME...] [--scale 0.2]"""

import argparse
import shutil
import tempfile
from pathlib import Path

import live
import offline
from support import create_enrolled_home

from wearer import Wearer

BENCHMARKS = {
    "headset": live.measure_single_stream,
    "block": offline.measure_block_latency,
    "idle": live.measure_idle_cost,
    "replay": live.measure_replay_speed,
    "crowd": live.measure_concurrent_streams,
    "memory": live.measure_memory,
    "size": offline.measure_archive_size,
    "data": offline.measure_data_scaling,
    "people": offline.measure_person_scaling,
    "forests": offline.measure_forest_scaling,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
parser.add_argument("--scale", type=float, default=1.0, help="multiplies the duration of every benchmark")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {unknown.pop()}")

with tempfile.TemporaryDirectory(prefix="wearer-benchmarks-") as directory:
    enrolled = create_enrolled_home(Path(directory, "enrolled")).home.root
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](Wearer(shutil.copytree(enrolled, Path(directory, name))), arguments.scale)
        shutil.rmtree(Path(directory, name))
