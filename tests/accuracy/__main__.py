"""Measures a new day, ALVR's signal, hand-overs in small households and long wear: python tests/accuracy DATASET"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from accuracy.measures import (
    Dataset,
    add_random_latency,
    measure_handovers,
    measure_long_wear,
    measure_top1,
    move_play_space,
    simulate_alvr_rate,
)
from wearer.config.settings import Settings
from wearer_models.recipes.registry import create_recipe

LONG_WEAR_FORMAT = "{} hours, {} with a wrong name, named {:.0f}% of the time"


def print_shifts(dataset):
    runner = dataset.fit_runner()
    for distort in (move_play_space, simulate_alvr_rate, add_random_latency):
        clips = dataset.extract_clips(10, distort)
        both_sides = measure_top1(dataset.fit_runner(distort=distort), clips)
        print(
            f"top-1 with {distort.__name__}: {measure_top1(runner, clips):.1f} in use, {both_sides:.1f} on both sides"
        )


def print_sessions(dataset):
    for size, count in ((1, 10), (4, 5), (dataset.person_count, 1)):
        households = list(dataset.sample_households(size, count))
        print(f"{size} enrolled")
        enrolled_delays_s, impostor_delays_s, is_reidentified = measure_handovers(dataset, households)
        for label, delays_s in (("a member", enrolled_delays_s), ("a stranger", impostor_delays_s)):
            if delays_s:
                percentiles = np.percentile(delays_s, [50, 90])
                print(f"  {len(delays_s)} hand-overs to {label}: median and 90th percentile", percentiles)
        if is_reidentified:
            print(f"  {np.mean(is_reidentified):.0%} of the members who followed were named within a minute")
        print(" ", LONG_WEAR_FORMAT.format(*measure_long_wear(dataset, households)))


def print_confusable_households(dataset):
    for size, duration_s in product((4, 8), (None, Settings().enrol_seconds)):
        result = measure_long_wear(dataset, dataset.sample_confusable_households(size, duration_s), wearer_count=1)
        print(f"{size} enrolled with a look-alike, on {duration_s or 'all'} seconds:", LONG_WEAR_FORMAT.format(*result))


MEASUREMENTS = {"shifts": print_shifts, "sessions": print_sessions, "confusable": print_confusable_households}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path, metavar="DATASET", help="a directory with a manifest.csv")
parser.add_argument("--recipe", default="default")
parser.add_argument("--population", help="the recipe's setting, such as without-cafe")
parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
arguments = parser.parse_args()

sys.stdout.reconfigure(line_buffering=True)
settings = {"population": arguments.population} if arguments.population else {}
dataset = Dataset(arguments.directory, create_recipe(arguments.recipe, settings))
for name in arguments.only:
    MEASUREMENTS[name](dataset)
