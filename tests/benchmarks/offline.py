"""The latency of a block, the archive's size, and the scaling of the commands and the API."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import papers
from support import PERSON_COUNT, RATE_HZ, measure_command, print_measurement

from wearer import Wearer, load, simulate
from wearer.common.files import get_total_size
from wearer.formats.tables import write_table
from wearer_models.core.channels import CHANNELS
from wearer_models.core.samples import concatenate_samples
from wearer_models.recipes.registry import list_recipe_names

CAFE_DIRECTORY = Path(__file__).parents[3] / "shared" / "datasets" / "cafe"


def measure_block_latency(wearer, scale):
    """Measure features and vote for one block through the API. A 1 s pause leaves the CPU caches cold, as when live."""
    samples, forests = concatenate_samples(simulate(7, 60 * scale, RATE_HZ, seed=5)), papers.train_forests(PERSON_COUNT)
    seconds = [samples[start : start + RATE_HZ] for start in range(0, len(samples), RATE_HZ)]
    tables = [pd.DataFrame(second.values, columns=CHANNELS) for second in seconds]

    def identify_with_forests(table):
        return [forests[group].predict_proba([row]) for group, row in papers.compute_statistics(table).items()]

    def measure_median_ms(identify, blocks, pause_s):
        times = []
        for item in blocks:
            time.sleep(pause_s)
            start_s = time.perf_counter()
            identify(item)
            times.append(time.perf_counter() - start_s)
        return 1000 * np.median(times)

    for name, pause_s in (("back to back", 0), ("once a second", 1)):
        wearer_ms = measure_median_ms(wearer.model().session().feed, seconds, pause_s)
        papers_ms = measure_median_ms(identify_with_forests, tables, pause_s)
        print_measurement(
            f"one block, {name}",
            f"{wearer_ms:.2f} ms, {papers_ms / wearer_ms:.0f}x shorter than the papers",
            "under 2 ms",
        )


def measure_archive_size(wearer, scale):
    def measure_compression(name, streams):
        home, csv_bytes = Wearer(wearer.home.root / name), 0
        for samples in streams:
            recording = home.add(samples)
            # pandas writes the shortest digits that read back as the same float32.
            csv_bytes += len(pd.read_parquet(home.home.recordings / f"{recording.id}.parquet").to_csv(index=False))
        stored_bytes = get_total_size(home.home.recordings.iterdir())
        return csv_bytes / stored_bytes, stored_bytes

    if CAFE_DIRECTORY.is_dir():
        compression_ratio, _ = measure_compression(
            "cafe", map(load, sorted(CAFE_DIRECTORY.glob("*.parquet"))[:: round(1 / scale)])
        )
        print_measurement("archive of cafe against CSV", f"{compression_ratio:.1f}x smaller", "8x")
    compression_ratio, stored_bytes = measure_compression("simulated", [simulate(31, 120)])
    print_measurement(
        "archive of simulated four-group data at 270 Hz",
        f"{stored_bytes * 30 / 1e6:.0f} MB an hour, {compression_ratio:.1f}x smaller",
    )


def _measure_commands(root, person_count, seconds, recipes):
    """Return the seconds and peak MB per operation, for `person_count` people with `seconds` each at 72 Hz."""
    wearer, rows = Wearer(root), ["file,user"]
    for person in range(person_count + 1):
        write_table(root / f"{person}.parquet", simulate(100 + person, seconds, 72), ["time_s", *CHANNELS])
        rows.append(f"{person}.parquet,sim-{person}")
    (root / "manifest.csv").write_text("\n".join(rows[:-1]))
    times = {"import": measure_command(wearer, "import", "--manifest", root / "manifest.csv")}
    table_path, recording_id = root / "0.parquet", wearer.recordings()[0].id
    for recipe in reversed(recipes):
        wearer.home.delete_directory(wearer.home.cache)
        times[f"train {recipe}"] = measure_command(wearer, "train", "--recipe", recipe)
        times[f"identify {recipe}"] = measure_command(wearer, "identify", "--json", table_path)
        model, samples, start_s = wearer.model(), load(table_path), time.perf_counter()
        session = model.session()
        for start in range(0, len(samples), 8):
            session.feed(samples[start : start + 8])
        times[f"API: feed {recipe} 8 samples a call"] = time.perf_counter() - start_s, 0
    if "default" not in recipes:
        return times
    measure_command(wearer, "import", root / f"{person_count}.parquet", "--user", "sim-new")
    times["train again with one more recording"] = measure_command(wearer, "train")
    times["export parquet"] = measure_command(wearer, "export", recording_id, root / "out.parquet")
    times["export csv"] = measure_command(wearer, "export", recording_id, root / "out.csv")
    times["import csv"] = measure_command(Wearer(root / "other"), "import", root / "out.csv")
    times["label a range"] = measure_command(wearer, "label", recording_id, "sim-0", "--from", 5)
    for arguments in (
        ["recordings"],
        ["status"],
        ["models"],
        ["check"],
        ["rename", "sim-1", "x"],
        ["forget", "x", "--yes"],
    ):
        times[arguments[0]] = measure_command(wearer, *arguments)
    return times


def _print_scaling(dimension, small, large):
    for name, (seconds, _) in small.items():
        large_s, megabytes = large[name]
        value = f"{seconds:.2f} s, {large_s:.2f} s: {large_s / seconds:.1f}x{f', {megabytes:.0f} MB' * bool(megabytes)}"
        print_measurement(f"10x the {dimension}: {name}", value, "at most 12x")


def measure_data_scaling(wearer, scale):
    small, large = (
        _measure_commands(wearer.home.root / f"s{n}", 4, n * scale, list_recipe_names()) for n in (120, 1200)
    )
    _print_scaling("data", small, large)


def measure_person_scaling(wearer, scale, recipes=("default", "online")):
    small, large = (_measure_commands(wearer.home.root / f"p{n}", round(n * scale), 40, recipes) for n in (35, 350))
    _print_scaling("people", small, large)


def measure_forest_scaling(wearer, scale):
    """Separate from `measure_person_scaling`, because scikit-learn's forests take 15 minutes for 350 classes."""
    measure_person_scaling(wearer, scale, ("moore", "behavr"))
