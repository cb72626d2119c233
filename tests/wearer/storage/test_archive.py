import json
import os
import sqlite3
import stat
import tempfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import parse_json_lines, save_samples, simulate_samples
from strategies import assert_samples_equal, generate_streams, split_randomly
from wearer import Wearer, load
from wearer.common.home import Home
from wearer.common.progress import SILENT_PROGRESS
from wearer.formats.journal import JournalReader, JournalWriter, measure_journal
from wearer.formats.tables import write_table
from wearer.services.check import check_archive
from wearer.services.labeling import commit_labels, plan_label
from wearer.storage.archive import Archive, DamagedRecordingError
from wearer_models.core.channels import CHANNELS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import concatenate_samples
from wearer_models.recipes.default import DefaultRecipe


@settings(max_examples=25)
@given(generate_streams(), st.integers(0, 999))
def test_samples_round_trip_exactly_and_are_deduplicated(samples, seed):
    with tempfile.TemporaryDirectory() as directory, Archive(Home(directory)) as archive:
        recording, is_new = archive.add_recording(split_randomly(samples, seed))
        assert is_new
        assert archive.add_recording([samples]) == (recording, False)
        assert_samples_equal(concatenate_samples(archive.read_samples(recording)), samples)
        start, stop = seed % len(samples), len(samples) - seed % 3
        assert_samples_equal(
            concatenate_samples(archive.read_samples(recording, start, max(start, stop))),
            samples[start : max(start, stop)],
        )


@settings(max_examples=25)
@given(generate_streams(), st.integers(0, 999), st.floats(0, 1))
def test_truncated_journal_yields_prefix_of_samples(samples, seed, fraction):
    with tempfile.TemporaryDirectory() as directory:
        path, counts_by_size = Home(directory).create_scratch_path(), {0: 0}
        with closing(JournalWriter(path)) as journal:
            for batch in split_randomly(samples, seed):
                journal.append_samples(batch)
                counts_by_size[path.stat().st_size] = journal.sample_count
        os.truncate(path, truncated_size := int(fraction * path.stat().st_size))
        count = counts_by_size[max(size for size in counts_by_size if size <= truncated_size)]
        assert_samples_equal(concatenate_samples(JournalReader(path).read_samples()), samples[:count])
        assert measure_journal(path)[0] == count


def test_spooled_recording_round_trips(home):
    samples = simulate_samples(0, 150, rate_hz=270)
    wearer = Wearer()
    with Archive(wearer.home) as archive:
        recording, _ = archive.add_recording([samples[:5], samples[5:35_000], samples[35_000:]])
        assert_samples_equal(concatenate_samples(archive.read_samples(recording)), samples)
        assert_samples_equal(
            concatenate_samples(archive.read_samples(recording, 20_001, 38_000)), samples[20_001:38_000]
        )
    assert not list(wearer.home.scratch.iterdir())


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_import_export_round_trip(cli, tmp_path, suffix):
    samples = simulate_samples(1, 3)
    samples.markers[7] = "recenter"
    cli("import", save_samples(tmp_path / "in.parquet", samples), "--user", "Birch", "--app", "chess")
    [row] = parse_json_lines(cli("recordings", "--json").stdout)
    assert (row["user"], row["app"], row["samples"]) == ("Birch", "chess", len(samples))
    assert row["seconds"] == pytest.approx(3, abs=0.05)
    cli("export", row["id"], tmp_path / f"out.{suffix}")
    assert_samples_equal(load(tmp_path / f"out.{suffix}"), samples)


def test_archive_is_readable_by_pandas_and_owner_only(trained, home):
    first = trained.recordings()[0]
    table = pd.read_parquet(home / "recordings" / f"{first.id}.parquet")
    assert np.array_equal(table[list(CHANNELS)].to_numpy(), trained.read(first.id).values, equal_nan=True)
    with closing(sqlite3.connect(home / "catalogue.sqlite")) as db:
        assert pd.read_sql("SELECT * FROM recordings", db).samples.sum() == sum(r.samples for r in trained.recordings())
    if os.name == "posix":
        modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [home, *home.rglob("*")]}
        assert modes == {(True, 0o700), (False, 0o600)}


def test_csv_export_escapes_formula_marker(tmp_path):
    samples = simulate_samples(0, 1)
    samples.markers[0] = "=cmd()"
    write_table(tmp_path / "out.csv", [samples], ["time_s", "marker"])
    assert pd.read_csv(tmp_path / "out.csv").marker[0] == "'=cmd()"


def test_duplicate_samples_with_another_user_are_rejected(home):
    Wearer().add(simulate_samples(0, 2), "Amber")
    with pytest.raises(WearerError, match=r"already stored as .* labelled Amber"):
        Wearer().add(simulate_samples(0, 2), "Birch")
    assert [recording.user for recording in Wearer().recordings()] == ["Amber"]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 9), st.integers(1, 10)), max_size=5))
def test_last_label_wins_for_each_sample(intervals):
    samples = simulate_samples(0, 10, rate_hz=10)
    seconds, expected = np.maximum.accumulate(samples.time) - samples.time[0], np.full(len(samples), "")
    with tempfile.TemporaryDirectory() as directory, Archive(Home(directory)) as archive:
        recording, _ = archive.add_recording([samples])
        for name, start, length in intervals:
            commit_labels(
                archive.home, [plan_label(archive.home, recording.id, name, start, start + length, check_model=False)]
            )
            expected[(seconds >= start) & (seconds < start + length)] = name or ""
        actual = np.full(len(samples), "")
        for label in archive.get_recording(recording.id).labels:
            assert not "".join(actual[slice(*label.rows)])
            actual[slice(*label.rows)] = label.person.name
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"t": [0.0]}, "no column time_s"),
        ({"time_s": [0.0, None]}, "row 2"),
        ({"time_s": [0.0], "head_px": ["near"]}, "head_px"),
        ({"time_s": np.array([], float)}, "no samples"),
        (None, "not a readable recording table"),
    ],
)
def test_invalid_table_gives_one_line_error(cli, trained, tmp_path, table, cause):
    path = tmp_path / "broken.parquet"
    path.write_bytes(b"PAR1 and no more") if table is None else pd.DataFrame(table).to_parquet(path)
    result = cli("identify", path, check=False)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert cause in line
    assert "broken.parquet" in line


def test_newer_format_is_rejected_and_not_quarantined(cli, trained, home):
    with closing(sqlite3.connect(home / "catalogue.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer Wearer" in cli("recordings", check=False).stderr
    (home / "catalogue.sqlite").unlink()
    sidecar = next((home / "recordings").glob("*.json"))
    sidecar.write_text(json.dumps(json.loads(sidecar.read_bytes()) | {"version": 99}))
    assert "newer Wearer" in cli("recordings", check=False).stderr
    assert not (home / "damaged").exists()


@pytest.mark.parametrize("marker", ["x" * 201, 7, "\ud800"])
def test_marker_that_cannot_be_read_back_is_rejected(home, marker):
    samples = simulate_samples(0, 1)
    samples.markers[3] = marker
    with Archive(Home()) as archive:
        with pytest.raises(WearerError, match="marker"):
            archive.add_recording([samples])
        assert not archive.list_recordings()


def test_reading_a_damaged_table_writes_nothing_and_adding_it_again_restores_it(home):
    samples = simulate_samples(0, 2)
    with Archive(Home()) as archive:
        recording, _ = archive.add_recording([samples], "Amber")
        os.truncate(path := archive.home.get_table_path(recording.id), 100)
        with pytest.raises(DamagedRecordingError, match=path.name):
            list(archive.read_samples(recording))
        assert (path.stat().st_size, archive.list_recordings()) == (100, [recording])
        assert archive.add_recording([samples]) == (recording, True)
        assert_samples_equal(concatenate_samples(archive.read_samples(recording)), samples)


@pytest.mark.parametrize("error_type", [TypeError, KeyError, ValueError, IndexError])
def test_error_in_recipe_code_does_not_quarantine_the_model(trained, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type("a bug in the recipe")

    model_id, faults = trained.model().id, []
    with monkeypatch.context() as patch:
        patch.setattr(DefaultRecipe, "restore_model", raise_error)
        with pytest.raises(WearerError, match=r"recipe 'default' failed .*a bug in the recipe"):
            trained.model()
        assert check_archive(trained.home, SILENT_PROGRESS, faults.append).fault_count == 1
    assert not trained.home.damaged.exists()
    assert trained.model().id == model_id
