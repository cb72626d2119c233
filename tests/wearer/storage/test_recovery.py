"""Restored catalogues, lost staged files, open files under Windows locking, and outside SQLite readers."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness import WEARER_COMMAND, RawPublisher, simulate_samples, wait_until
from wearer import Wearer
from wearer.formats.journal import JournalWriter
from wearer.formats.records import Recording, generate_id, get_timestamp
from wearer.storage.archive import Archive
from wearer.storage.edits import rename_person
from wearer.storage.maintenance import compact_journals

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux file leases and resource limits")


def record_stream(daemon_process, samples, stream_id="test"):
    """Send `samples` as a complete stream, and return the id of its recording."""
    with RawPublisher(daemon_process.address, stream_id) as publisher:
        publisher.send_samples(samples)
        publisher.send_end()
    return daemon_process.wait_for_event("recording_end", stream=stream_id, samples=len(samples))["recording"]


def add_journal(archive, samples, form):
    recording = Recording(generate_id(), get_timestamp(), form, samples=len(samples) * (form == "journal"))
    with archive.begin_transaction() as transaction:
        transaction.save_recording(recording)
    with closing(JournalWriter(archive.home.get_journal_path(recording.id))) as journal:
        journal.append_samples(samples)
    return recording


@pytest.mark.parametrize("next_command", ["check", "run"])
def test_catalogue_saved_in_mid_recording_keeps_the_finished_table(cli, daemon, home, tmp_path, next_command):
    wearer, samples = Wearer(), simulate_samples(0, 3)
    with Archive(wearer.home) as archive:
        recording = add_journal(archive, samples, "open")
    shutil.copy(wearer.home.catalogue, tmp_path / "backup")
    cli("check")
    cli("label", recording.id, "Anna", input="y\n")
    [expected] = wearer.recordings()
    assert (expected.form, expected.user) == ("table", "Anna")
    shutil.copy(tmp_path / "backup", wearer.home.catalogue)
    if next_command == "check":
        assert "updated 1 recordings" in cli("check").stdout
    else:
        daemon()
    wait_until(lambda: wearer.recordings() == [expected])
    assert wearer.read(recording.id).values.tobytes() == samples.values.tobytes()


def test_restored_catalogue_is_updated_from_the_sidecars(home, tmp_path):
    wearer = Wearer()
    wearer.add(simulate_samples(0, 1), "Anna")
    unlabeled = wearer.add(simulate_samples(1, 1))
    shutil.copy(wearer.home.catalogue, tmp_path / "backup")
    old_sidecar = wearer.home.get_sidecar_path(unlabeled.id).read_bytes()
    wearer.add(simulate_samples(1, 1), "Ben")
    wearer.add(simulate_samples(2, 1), "Cy")
    with Archive(wearer.home) as archive:
        rename_person(archive, "Anna", "Annie")
    expected = wearer.recordings()
    shutil.copy(tmp_path / "backup", wearer.home.catalogue)
    with Archive(wearer.home) as archive:
        assert len(archive.reconcile_files()) == 3
        assert archive.list_recordings() == expected
        wearer.home.get_sidecar_path(unlabeled.id).write_bytes(old_sidecar)
        assert archive.reconcile_files() == []


def test_journal_is_kept_if_its_staged_table_is_lost(home, monkeypatch):
    wearer, samples, warnings = Wearer(), simulate_samples(0, 2), []
    with Archive(wearer.home) as archive, monkeypatch.context() as patch:
        recording = add_journal(archive, samples, "journal")
        patch.setattr("wearer.storage.archive.apply_file_operations", lambda *_: {})
        compact_journals(archive)
        [compacted] = archive.list_recordings(form="table")
        assert sum(map(len, archive.read_samples(compacted))) == len(samples)
    shutil.rmtree(wearer.home.scratch)
    with Archive(wearer.home, warnings.append) as archive:
        assert archive.list_recordings() == [recording]
    assert len(warnings) == 1
    assert wearer.read(recording.id).values.tobytes() == samples.values.tobytes()


@requires_linux
def test_open_file_delays_only_its_own_deletion(cli, daemon, home, monkeypatch):
    imitation_directory = Path(__file__).parents[2] / "fixtures" / "windows_locking"
    monkeypatch.setenv("PYTHONPATH", str(imitation_directory), prepend=os.pathsep)
    wearer = Wearer()
    held, other = wearer.add(simulate_samples(0, 1)), wearer.add(simulate_samples(1, 1))
    daemon_process = daemon()
    with (held_path := wearer.home.get_table_path(held.id)).open("rb"):
        assert f"{held_path.name} (sharing violation)" in cli("delete", held.id, "--yes", check=False).stderr
        cli("label", other.id, "Ben", input="y\n")
        live_id = record_stream(daemon_process, simulate_samples(2, 2))
        wait_until(wearer.home.get_table_path(live_id).exists)
        assert f"{held_path} is still pending" in cli("check", check=False).stdout
        assert daemon_process.stop() == 0
    assert not daemon_process.get_events("recording_stopped")
    cli("check")
    assert not held_path.exists()
    assert [(r.id, r.user) for r in wearer.recordings()] == [(other.id, "Ben"), (live_id, None)]


def test_outside_reader_blocks_nothing_but_the_erasure_of_a_name(cli, daemon, trained, home):
    daemon_process = daemon()
    with closing(sqlite3.connect(trained.home.catalogue, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM recordings").fetchone() == (6,)
        record_stream(daemon_process, simulate_samples(0, 5))
        assert daemon_process.stop() == 0
        assert daemon_process.get_events("vote")
        result = cli("forget", "Birch", "--yes", check=False)
        assert (result.returncode, "catalogue.sqlite" in result.stderr) == (1, True)
        reader.execute("COMMIT")
        cli("check")
        assert not any(b"birch" in path.read_bytes().lower() for path in home.glob("catalogue.sqlite*"))


@requires_linux
def test_archive_is_readable_when_no_file_can_grow(home):
    recording = Wearer().add(simulate_samples(0, 1))
    command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *WEARER_COMMAND, "recordings"]
    assert recording.id in subprocess.check_output(command, text=True)
