import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import RawPublisher, find_files_containing, parse_json_lines, simulate_samples, wait_until
from strategies import assert_samples_equal
from streaming import stream_person
from wearer.common.progress import SILENT_PROGRESS
from wearer.formats.npz import read_arrays
from wearer.formats.records import HistoryEntry
from wearer.protocol import client
from wearer.services.forgetting import forget_person, plan_deletion
from wearer.storage.archive import Archive
from wearer.storage.transaction import Transaction
from wearer_models.core.samples import concatenate_samples
from wearer_models.recipes.default import DefaultRecipe


def read_stored_files(home):
    return {path: path.read_bytes() for directory in ("recordings", "models") for path in (home / directory).iterdir()}


def test_forget_removes_the_person_from_all_files_and_the_daemon(cli, daemon, trained, home):
    trained.train("behavr")
    trained.train()
    recording_ids = [r.id for r in trained.recordings() if r.user == "Birch"]
    person_id = trained.recordings()[2].people[0].id
    cli("rename", "Birch", "Birchwood")
    server = daemon()
    assert find_files_containing(home, "Birchwood")

    cli("forget", "birchwood", "--yes")
    for identifier in ("Birch", person_id, *recording_ids):
        assert not find_files_containing(home, identifier)
        assert not list(home.rglob(f"*{identifier}*"))
    assert [model["people"] for model in parse_json_lines(cli("models", "--json").stdout)] == [["Amber", "Cedar"]]
    with RawPublisher(server.address) as publisher:
        publisher.send_samples(simulate_samples(1, 15))
        publisher.send_end()
    server.wait_for_event("stream_end")
    assert {vote["user"] for vote in server.get_events("vote")} == {None}

    cli("forget", "Amber", "--yes")
    cli("forget", "Cedar", "--yes")
    assert client.get_status(trained.home).model is None
    assert not list((home / "models").iterdir())


def test_forget_lists_the_plan_and_changes_nothing_without_confirmation(cli, trained, home):
    before = read_stored_files(home)
    output = cli("forget", "Birch", "--dry-run").stdout
    assert [r.id in output for r in trained.recordings()] == [False, False, True, True, False, False]
    assert trained.model().id in output
    assert "--yes" in cli("forget", "Birch", check=False).stderr
    assert cli("forget", "Birch", input="n\n", check=False).returncode == 1
    assert read_stored_files(home) == before


def test_forget_cuts_only_the_persons_ranges_from_a_shared_recording(cli, trained, home):
    batches = [simulate_samples(person, 20, start_s=24 * index) for index, person in enumerate([1, 0, 1, 9, 2])]
    shared = trained.add(batches)
    for name, start in (("Birch", 0), ("Amber", 24), ("Birch", 48), ("Cedar", 96)):
        cli("label", shared.id, name, "--from", f"0:{max(start - 1, 0)}", "--to", start + 22)
    cli("train")
    cli("forget", "Birch", "--yes")

    assert_samples_equal(trained.read(shared.id), concatenate_samples([batches[1], batches[3], batches[4]]))
    amber, cedar = trained.recordings()[-1].labels
    assert_samples_equal(trained.read(shared.id)[slice(*amber.rows)], batches[1])
    assert_samples_equal(trained.read(shared.id)[slice(*cedar.rows)], batches[4])
    assert (cedar.person.name, cedar.start_s) == ("Cedar", pytest.approx(44, abs=0.1))
    assert not find_files_containing(home, "Birch")
    cli("train")


@pytest.mark.parametrize("cut_unlabeled", [False, True])
def test_detections_are_listed_and_cut_only_on_request(cli, trained, cut_unlabeled):
    trained.train("behavr")
    impostor, unlabeled = trained.add(simulate_samples(9, 30)), trained.add(simulate_samples(1, 30))
    amber = simulate_samples(0, 30, start_s=60)
    mixed = trained.add([simulate_samples(1, 30, seed=8), amber])
    mislabeled = trained.add(simulate_samples(1, 30, seed=9), "Cedar", "mislabeled")
    cli("label", mislabeled.id, "--clear", "--to", 1)

    output = cli("forget", "Birch", "--yes", *["--unlabelled"] * cut_unlabeled).stdout
    assert [r.id in output for r in (impostor, unlabeled, mixed, mislabeled)] == [False, True, True, False]
    sample_counts = {recording.id: recording.samples for recording in trained.recordings()[4:]}
    if cut_unlabeled:
        assert sample_counts == {impostor.id: impostor.samples, mixed.id: len(amber), mislabeled.id: mislabeled.samples}
    else:
        assert sample_counts == {
            recording.id: recording.samples for recording in (impostor, unlabeled, mixed, mislabeled)
        }


def test_failed_forget_changes_neither_recordings_nor_models(trained, home, monkeypatch):
    def raise_error(*arguments):
        raise RuntimeError("injected")

    initial_files = read_stored_files(home)
    monkeypatch.setattr(Transaction, "delete_person", raise_error)
    with pytest.raises(RuntimeError, match="injected"):
        forget_person(trained.home, plan_deletion(trained.home, "Birch", SILENT_PROGRESS), SILENT_PROGRESS)
    assert trained.model().people == ["Amber", "Birch", "Cedar"]
    assert read_stored_files(home) == initial_files


@pytest.mark.parametrize("error", [OSError("No space left on device"), MemoryError()])
def test_forget_succeeds_without_a_successor_model(trained, home, monkeypatch, caplog, error):
    def raise_error(*arguments):
        raise error

    plan = plan_deletion(trained.home, "Birch", SILENT_PROGRESS)
    monkeypatch.setattr(*(Transaction, "save_model") if str(error) else (DefaultRecipe, "fit_model"), raise_error)
    result = forget_person(trained.home, plan, SILENT_PROGRESS)
    assert (result.successor, result.remains) == (None, [])
    assert caplog.messages == [f"no model could replace the active one: {str(error) or 'out of memory'}"]
    assert not find_files_containing(home, "Birch")
    assert not list((home / "models").iterdir())


def test_forget_covers_samples_recorded_at_its_prompt_and_keeps_what_was_labeled_meanwhile(
    cli, daemon, prompt, trained
):
    relabeled, samples, server = trained.add(simulate_samples(1, 30, seed=8)), simulate_samples(1, 40), daemon()
    with RawPublisher(server.address) as publisher:
        publisher.send_samples(samples[:2160])
        server.wait_for_event("vote", user="Birch")
        with prompt("forget", "Birch", "--unlabelled") as result:
            publisher.send_samples(samples[2160:])
            cli("label", relabeled.id, "Cedar", "--yes")
            wait_until(lambda: trained.recordings()[-1].samples == len(samples))
    assert relabeled.id in result.stdout
    assert result.returncode == 0, result.stderr
    assert [(r.id, r.samples) for r in trained.recordings()[4:]] == [(relabeled.id, relabeled.samples)]


def test_forget_fails_while_the_person_still_wears_the_headset(cli, daemon, trained):
    server = daemon()
    with stream_person(server, 1):
        server.wait_for_event("vote", user="Birch")
        result = cli("forget", "Birch", "--unlabelled", "--yes", check=False)
    assert result.returncode == 1
    assert f"wearer delete {trained.recordings()[-1].id}" in result.stderr


def test_cut_starts_and_stops_at_the_changes_of_wearer(cli, trained):
    parts = [simulate_samples(person, 30, start_s=30 * index) for index, person in enumerate([9, 1, 8])]
    recording = trained.add(parts)
    cli("forget", "Birch", "--unlabelled", "--yes")
    time_s = trained.read(recording.id).time
    kept_fractions = [np.isin(part.time, time_s).mean() for part in parts]
    assert kept_fractions == [pytest.approx(1, abs=0.1), 0, pytest.approx(1, abs=0.1)]


def test_search_uses_an_older_model_and_fails_without_any(cli, trained, home):
    old_model_path = home / "models" / f"{trained.model().id}.npz"
    cli("delete", *(r.id for r in trained.recordings() if r.user == "Birch"), "--yes")
    trained.train()
    unlabeled = trained.add(simulate_samples(1, 30))
    assert f"0:00-0:30 of the recording {unlabeled.id}" in cli("forget", "Birch", "--dry-run").stdout
    old_model_path.unlink()
    before = read_stored_files(home)
    assert "could not search" in cli("forget", "Birch", "--unlabelled", "--yes", check=False).stderr
    assert read_stored_files(home) == before


@pytest.mark.parametrize("catalogue", ["restored", "rebuilt"])
def test_forget_works_from_the_files(cli, trained, home, catalogue):
    backup = (home / "catalogue.sqlite").read_bytes()
    recording = trained.add(simulate_samples(5, 30), "Dahlia")
    trained.train()
    if catalogue == "restored":
        (home / "catalogue.sqlite").write_bytes(backup)
    else:
        cli("delete", recording.id, "--yes")
        (home / "catalogue.sqlite").unlink()
    cli("forget", "Dahlia", "--yes")
    for identifier in ("Dahlia", recording.people[0].id, recording.id):
        assert not find_files_containing(home, identifier)
    assert (trained.model().people, len(trained.recordings())) == (["Amber", "Birch", "Cedar"], 6)


def test_forget_lists_and_deletes_damaged_files_and_models_of_a_newer_format(cli, trained, home):
    arrays = read_arrays(home / "models" / f"{trained.model().id}.npz")
    card = json.loads(arrays["wearer_card"].tobytes()) | {"version": 99}
    newer_path, damaged_path = home / "models/20990101-000000-aaaaaa.npz", home / "damaged/20200101-000000-bbbbbb.json"
    np.savez(newer_path, **arrays | {"wearer_card": np.frombuffer(json.dumps(card).encode(), np.uint8)})
    damaged_path.parent.mkdir()
    damaged_path.write_text('{"name": "Birch')
    output = cli("forget", "Birch", "--yes").stdout
    assert [(str(path) in output, path.exists()) for path in (newer_path, damaged_path)] == [(True, False)] * 2


def test_forget_fails_and_lists_a_shared_recording_that_cannot_be_cut(cli, trained):
    shared = trained.recordings()[0]
    cli("label", shared.id, "Birch", "--from", 30, "--yes")
    trained.home.get_table_path(shared.id).write_bytes(b"PAR1")
    result = cli("forget", "Birch", "--yes", check=False)
    assert (result.returncode, f"wearer delete {shared.id}" in result.stderr) == (1, True)
    assert (trained.home.damaged / f"{shared.id}.parquet").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the imitation of Windows' file locking reads /proc")
def test_forget_fails_and_lists_a_file_that_is_held_open(cli, trained, home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "fixtures/windows_locking"), prepend=os.pathsep)
    held, other = (trained.home.get_table_path(r.id) for r in trained.recordings() if r.user == "Birch")
    with held.open("rb"):
        result = cli("forget", "Birch", "--yes", check=False)
    assert (result.returncode, str(held) in result.stderr, other.exists()) == (1, True, False)
    cli("check")
    assert not held.exists()


def test_forget_deletes_the_history_and_cuts_a_short_range_that_only_the_daemon_named(cli, trained):
    short, birch = trained.add(simulate_samples(1, 2)), trained.recordings()[2].people[0]
    with Archive(trained.home) as archive, archive.begin_transaction() as transaction:
        transaction.save_history([HistoryEntry("a", birch.id, short.started, short.started, 2.0, None, short.id, 0.0)])
    assert "1 interval of the history" in cli("forget", "Birch", "--unlabelled", "--yes").stdout
    with Archive(trained.home) as archive:
        assert (archive.list_history(), archive.find_recording(short.id)) == ([], None)
