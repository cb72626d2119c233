"""Homes that earlier releases wrote open completely."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fixtures.make import describe_recording, simulate_compact_samples
from wearer import Wearer
from wearer.api import Model
from wearer.formats.model import read_format_version
from wearer.services.fitting import extend_model
from wearer.services.models import activate_model, store_model
from wearer.storage.archive import Archive
from wearer_models.recipes.migration import MODEL_FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")
FIXTURE_NAMES = ["formats-1", "formats-2", "killed-daemon"]

# Opens the home, and exits without any cleanup before the SQL statement or file operation with the index argv[1].
CRASHING_PROGRAM = """
import itertools, os, sqlite3, sys
from wearer.common.home import Home
from wearer.storage.archive import Archive

counter, connect = itertools.count(), sqlite3.connect

def count_step(*_):
    if next(counter) == int(sys.argv[1]):
        os._exit(9)

def connect_with_trace(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(lambda sql: sql.startswith(("SELECT", "--")) or count_step())
    return db

sqlite3.connect = connect_with_trace
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and count_step())
Archive(Home())
"""


def copy_fixture(name, home):
    """Copy the fixture `name` to `home`, and return its expected contents."""
    shutil.copytree(FIXTURES / name / "home", home)
    return json.loads((FIXTURES / name / "expected.json").read_bytes())


def describe_recordings(wearer):
    return {
        r.id: describe_recording(wearer.read(r.id), r.details.app, [[x.person.name, *x.rows] for x in r.labels])
        for r in wearer.recordings()
    }


@pytest.mark.parametrize("catalogue", ["kept", "lost"])
@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_stored_home_opens_completely(cli, daemon, home, name, catalogue):
    expected = copy_fixture(name, home)
    if catalogue == "lost":
        (home / "catalogue.sqlite").unlink()
    wearer = Wearer(home)
    assert describe_recordings(wearer) == expected["recordings"]
    assert wearer.recordings()[-1].form == "open"

    daemon_process = daemon()
    daemon_process.wait_for_event("model", model=expected["active"])
    daemon_process.stop()
    cli("check")
    assert describe_recordings(wearer) == expected["recordings"]
    assert {recording.form for recording in wearer.recordings()} == {"table"}


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_stored_models_identify_the_wearer(home, name):
    """The papers' recipes repeat their stored votes. The others are converted on load and retrained on activation."""
    expected = copy_fixture(name, home)
    samples = Wearer(home).read(expected["judged"])
    with Archive(Wearer(home).home) as archive:
        for model_id, expected_best in expected["best"].items():
            path, stored = archive.home.get_model_path(model_id), archive.load_model(model_id)
            assert read_format_version(path) < MODEL_FORMAT_VERSION
            assert activate_model(archive, model_id) == model_id
            is_open_set = stored.model.recipe.is_open_set
            assert (read_format_version(path) == MODEL_FORMAT_VERSION) == is_open_set
            for model in (stored, archive.load_model()):
                votes = [event for event in Model(model).identify(samples) if event["event"] == "vote"]
                if is_open_set:
                    assert (len(votes), votes[-1]["best"]) == (len(expected_best), "sim-bjørk")
                    assert {vote["user"] for vote in votes} <= {None, "sim-bjørk"}
                else:
                    assert [vote["best"] for vote in votes] == expected_best


def test_model_of_format_1_is_extended_with_new_person(home):
    copy_fixture("formats-1", home)
    wearer = Wearer(home)
    wearer.add(simulate_compact_samples(2, 15, 0), "sim-new")
    with Archive(wearer.home) as archive:
        store_model(archive, extend_model(archive, archive.load_model(), archive.list_segments()))
    for person_index, name in ((0, "sim-amber"), (2, "sim-new")):
        events = wearer.model().identify(simulate_compact_samples(person_index, 10, 3))
        assert [event["best"] for event in events if event["event"] == "vote"][-1] == name


def test_migration_of_archive_1_survives_a_crash_at_every_step(home):
    """The outbox of format 1 holds a staged table, which is the only copy of its samples, and a deletion."""
    for step_index in range(100):
        shutil.rmtree(home, ignore_errors=True)
        expected = copy_fixture("killed-daemon", home)["recordings"]
        staged_id, deleted_id, _ = expected
        del expected[deleted_id]
        (home / "scratch").mkdir()
        (feature_directory := home / "cache" / "features" / staged_id).mkdir(parents=True)
        (feature_directory / "0123456789abcdef.npz").touch()
        (home / "recordings" / f"{staged_id}.parquet").rename(home / "scratch" / "99999999-0123456789ab.parquet")
        with closing(sqlite3.connect(home / "catalogue.sqlite")) as db, db:
            assert db.execute("PRAGMA user_version").fetchone() == (1,)
            db.execute("DELETE FROM recordings WHERE id = ?", [deleted_id])
            db.execute("DELETE FROM labels WHERE recording = ?", [deleted_id])
            db.execute(
                "INSERT INTO chores VALUES (?, '99999999-0123456789ab.parquet', 0), (?, NULL, 1)",
                [staged_id, deleted_id],
            )

        exit_code = subprocess.call([sys.executable, "-c", CRASHING_PROGRAM, str(step_index)])
        assert describe_recordings(Wearer(home)) == expected
        assert {path.stem for path in (home / "recordings").iterdir()} == expected.keys()
        assert not list((home / "scratch").iterdir())
        assert not list((home / "cache").rglob("*.npz"))
        with closing(sqlite3.connect(home / "catalogue.sqlite")) as db:
            assert db.execute("SELECT * FROM chores").fetchall() == []
            assert db.execute("PRAGMA user_version").fetchone() == (2,)
        if exit_code != 9:
            break
    assert (exit_code, step_index > 20) == (0, True)
