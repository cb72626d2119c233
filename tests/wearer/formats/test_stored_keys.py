"""The exact keys of each stored format. A failure here means that the format has changed and needs a migration."""

import json
import sqlite3
from contextlib import closing

import msgpack
import numpy as np

from harness import simulate_samples
from wearer import CHANNELS
from wearer.formats.journal import JournalWriter


def test_sidecar_keys(trained):
    sidecar = json.loads(next(trained.home.recordings.glob("*.json")).read_bytes())
    assert " ".join(sidecar) == "version id started form details samples seconds digest enrolment labels"
    assert " ".join(sidecar["details"]) == "app role setting dominant_hand source source_version"
    assert " ".join(sidecar["labels"][0]) == "person start stop start_s stop_s"
    assert " ".join(sidecar["labels"][0]["person"]) == "id name"
    assert sidecar["version"] == 1


def test_catalogue_columns(trained):
    with closing(sqlite3.connect(trained.home.catalogue)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        columns = {name: " ".join(row[1] for row in db.execute(f"PRAGMA table_info({name})")) for name in tables}
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    assert columns == {
        "people": "id name name_key",
        "recordings": "id started form app role setting dominant_hand source source_version samples seconds digest "
        "enrolment",
        "labels": "recording person start stop start_s stop_s",
        "chores": "action path source prerequisite fingerprint",
        "history": "id person start end seconds app recording offset_s",
    }


def test_model_metadata_keys(trained):
    with np.load(trained.home.get_model_path(trained.model().id)) as arrays:
        metadata = json.loads(arrays["wearer_card"].tobytes())
    expected = "version channels id created recipe settings feature_version people lessons sources held_out extended"
    assert " ".join(metadata) == expected
    assert (metadata["version"], metadata["channels"]) == (3, list(CHANNELS))
    recording = trained.recordings()[0]
    assert [recording.id, 0, recording.samples, recording.people[0].id] in metadata["lessons"]


def test_journal_keys(tmp_path):
    with closing(JournalWriter(tmp_path / "journal")) as journal:
        journal.append_samples(simulate_samples(0, 1))
    data = (tmp_path / "journal").read_bytes()
    assert data[:4] == b"WJL1"
    assert " ".join(msgpack.unpackb(data[24:])) == "time columns values markers seq pc_time_ns"
