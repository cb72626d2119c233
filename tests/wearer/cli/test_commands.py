import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from harness import find_files_containing, parse_json_lines, save_samples, simulate_samples
from wearer_models.core.channels import CHANNELS


def set_start_time(home, recording, start_time):
    with closing(sqlite3.connect(home / "catalogue.sqlite")) as connection, connection:
        connection.execute(
            "UPDATE recordings SET started = ? WHERE id = ?", (start_time.astimezone(UTC).isoformat(), recording.id)
        )


def test_demo_identifies_the_simulated_wearer_and_creates_no_home(cli, home):
    output = cli("demo", "--seconds", 12).stdout
    assert "simulated" in output
    assert ">>> sim-birch is wearing the headset" in output
    assert not home.exists()


def test_simulate_writes_all_sensor_groups(cli, tmp_path):
    cli("simulate", tmp_path / "one.parquet", "--person", 3, "--seconds", 30, "--rate", 50, "--seed", 1)
    table = pd.read_parquet(tmp_path / "one.parquet")
    assert list(table) == ["time_s", *CHANNELS]
    assert table[["head_px", "left_eye_qx", "left_hand_palm_px", "face_tongue_out"]].notna().any().all()
    assert len(table) == pytest.approx(1500, rel=0.05)


def test_train_reports_holdout_scores_and_reuses_cached_features(cli, trained, home):
    before = {path: path.stat().st_mtime_ns for path in (home / "cache").rglob("*.npz")}
    trained.add(simulate_samples(5, 25), "Dahlia")
    trained.add([simulate_samples(0, 40, seed=11), simulate_samples(1, 30, start_s=40)], "Amber")
    report = cli("train").stdout
    after = {path: path.stat().st_mtime_ns for path in (home / "cache").rglob("*.npz")}
    assert (len(before), len(after)) == (6, 8)
    assert before.items() <= after.items()
    assert re.search(r"Cedar +1:\d\d +[12] +100%", report)
    assert "Confused pairs (clips): Amber and Birch" in report
    assert "Needs more data: Amber, Dahlia" in report


def test_if_new_requires_new_labels_and_keep_better_keeps_the_more_accurate_model(cli, trained):
    arguments, first = ("train", "--if-new", "--keep-better"), trained.model().id
    assert "Nothing new" in cli(*arguments).stdout
    mislabeled = trained.add(simulate_samples(1, 30), "Amber")
    assert "old model stays" in cli(*arguments).stdout
    assert "Nothing new" in cli(*arguments).stdout
    assert trained.model().id == first
    cli("label", mislabeled.id, "Birch")
    cli(*arguments)
    assert trained.model().id != first


def test_flags_override_the_settings_file(cli, trained, tmp_path):
    trained.home.settings.write_text('recipe = "moore"\n[recipes.moore]\nblock_s = 2\nhop_s = 1\n')
    cli("train", "--hop", 0.5)
    model = parse_json_lines(cli("models", "--json").stdout)[-1]
    assert (model["recipe"], model["settings"]["block_s"], model["settings"]["hop_s"]) == ("moore", 2, 0.5)
    events = parse_json_lines(
        cli("identify", "--json", save_samples(tmp_path / "run.parquet", simulate_samples(0, 3.1))).stdout
    )
    assert [event["t"] for event in events if event["event"] == "block"] == [0.5, 1, 1.5, 2, 2.5, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timeot_s = 3", "no key 'timeot_s'; did you mean timeout_s"),
        ('record = "no"', "Expected `bool`, got `str` - at `record`"),
        ("timeout_s = -1", "Expected `float` > 0.0 - at `timeout_s`"),
        ('listen = "tcp://*:5757"', "not a loopback"),
        ("[recipes.behavr]\nbloc_s = 2", "no setting 'bloc_s'"),
        ("record = ", "settings.toml: Invalid value"),
    ],
)
def test_settings_errors_name_the_cause(cli, home, text, cause):
    home.mkdir()
    (home / "settings.toml").write_text(text)
    assert cause in cli("train", check=False).stderr


@pytest.mark.parametrize("name", ["../../x'; DROP TABLE people; --", "\x1b]0;hi\x07[red]=1+1", "李小龙 مريم"])
def test_names_are_escaped_and_never_used_as_paths(cli, trained, tmp_path, name):
    cli("rename", "Amber", name)
    path = save_samples(tmp_path / "run.parquet", simulate_samples(0, 15))
    assert parse_json_lines(cli("identify", "--json", path).stdout)[-2]["previous_user"] == name
    for arguments in (["people"], ["recordings"], ["models"], ["train"], ["identify", path], ["forget", name, "--yes"]):
        output = cli(*arguments).stdout
        assert name.replace("\x1b", r"\x1b").replace("\x07", r"\x07") in output
        assert "\x1b" not in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "run.parquet"]
    assert not find_files_containing(trained.home.root, name)


def test_rename_rejects_an_existing_name(cli, trained):
    assert "already called Birch" in cli("rename", "Amber", "BIRCH", check=False).stderr
    cli("rename", "Amber", "AMBER")
    assert trained.model().people == ["AMBER", "Birch", "Cedar"]


def test_delete_unlabeled_selects_only_the_period(cli, trained, home):
    evening = datetime(2026, 3, 14, 20)
    earlier, guest, later = (trained.add(simulate_samples(9, 2, seed=seed)) for seed in range(3))
    labeled = trained.recordings()[0]
    for recording, hours in ((earlier, -5), (guest, 0), (labeled, 1), (later, 6)):
        set_start_time(home, recording, evening + timedelta(hours=hours))
    period = ("delete", "--unlabelled", "--since", "2026-03-14 18:00", "--until", "2026-03-14")
    assert guest.id in cli(*period, "--dry-run").stdout
    assert len(trained.recordings()) == 9
    cli(*period, input="y\n")
    assert [r.id for r in trained.recordings()[:3]] == [earlier.id, labeled.id, later.id]
    trained.home.study_cache.mkdir()
    cli("delete", labeled.id[-6:], "--yes")
    assert not trained.home.study_cache.exists()
    assert not list(home.rglob(f"{labeled.id}*")) + list(home.rglob(f"{guest.id}*"))
    stored = json.loads(cli("status", "--json").stdout)["archive"]
    assert stored["recordings"] == 7
    assert stored["bytes"] == sum(path.stat().st_size for path in (home / "recordings").iterdir())


def test_unlabeled_recordings_expire_only_if_configured(daemon, trained, home):
    old, young = (trained.add(simulate_samples(9, 2, seed=seed)) for seed in range(2))
    for recording, days in ((old, 31), (young, 29), (trained.recordings()[0], 400)):
        set_start_time(home, recording, datetime.now() - timedelta(days))
    daemon().stop()
    assert len(trained.recordings()) == 8
    trained.home.settings.write_text("expire_unlabelled_days = 30")
    assert old.id in daemon().wait_for_event("expired")["message"]
    assert [r.id for r in trained.recordings() if not r.labels] == [young.id]
    assert len(trained.recordings()) == 7


def test_json_listings_have_the_documented_keys(cli, trained):
    def get_rows(command):
        return parse_json_lines(cli(command, "--json").stdout)

    [model], [status], recording = get_rows("models"), get_rows("status"), get_rows("recordings")[0]
    assert (
        " ".join(model) == "id created recipe settings feature_version people lessons sources held_out extended active"
    )
    assert " ".join(model["lessons"][0]) == "recording start stop person"
    assert " ".join(status) == "running paused streams home active_model archive"
    assert " ".join(status["archive"]) == "recordings unlabelled people seconds bytes max_bytes hours_left"
    assert " ".join(recording) == (
        "id user app role setting dominant_hand source source_version samples seconds started form labels identified"
    )
    assert " ".join(recording["labels"][0]) == "person start stop start_s stop_s user"
    assert " ".join(get_rows("people")[0]) == "user id labels seconds identified_seconds"
