import subprocess
import threading
import time

import pytest

from harness import WEARER_COMMAND, RawPublisher, find_files_containing, parse_json_lines, simulate_samples, wait_until
from streaming import stream_person
from wearer import Wearer
from wearer.common.progress import SILENT_PROGRESS
from wearer.protocol import client
from wearer.services.enrollment import EnrollmentSession, plan_undo, undo_enrollment
from wearer.storage.archive import Archive
from wearer.storage.transaction import Transaction


def test_enroll_and_undo_in_an_empty_home(cli, daemon, home):
    server = daemon()
    with stream_person(server, 4):
        assert "Usable: " in cli("enrol", "Änna", "--seconds", 60).stderr
        server.wait_for_event("vote", user="Änna")
        cli("enroll", " äNNA", "--seconds", 20)
        [person] = parse_json_lines(cli("people", "--json").stdout)
        assert (person["user"], person["labels"]) == ("Änna", 2)
        assert person["seconds"] >= 80

        cli("enroll", "--undo", input="y\n")
        assert [len(model["lessons"]) for model in parse_json_lines(cli("models", "--json").stdout)] == [1, 1]
        cli("enroll", "--undo", "änna", "--yes")
        server.wait_for_event("no_model")
    end = server.wait_for_event("stream_end", dropped=0)
    assert sum(recording.samples for recording in Wearer().recordings()) == end["samples"]
    assert not find_files_containing(home, "Änna")


@pytest.mark.parametrize("recipe", ["default", "online"])
def test_enroll_adds_a_person_to_the_active_model(cli, daemon, trained, recipe):
    trained.train(recipe)
    server = daemon("--no-record")
    with stream_person(server, 5):
        cli("enroll", "Dahlia", "--seconds", 60, "--yes")
        server.wait_for_event("vote", best="Dahlia")
    model = trained.model()
    assert (model.recipe, model.people) == (recipe, ["Amber", "Birch", "Cedar", "Dahlia"])
    for person_index, name in ((1, "Birch"), (5, "Dahlia")):
        votes = [event for event in model.identify(simulate_samples(person_index, 20)) if event["event"] == "vote"]
        assert votes[-1]["best"] == name
    assert [recording.user for recording in trained.recordings()[6:]] == ["Dahlia"]


def test_enroll_prompts_for_the_stream_and_for_a_duplicate_identity(cli, daemon, trained):
    server = daemon()
    with stream_person(server, 0, "left"), stream_person(server, 1, "right"):
        assert "--stream" in cli("enroll", "Zed", check=False).stderr
        declined = cli("enroll", "Zed", "--seconds", 25, input="2\nn\n", check=False)
        assert declined.returncode == 1
        assert "clearly looks like Birch" in declined.stderr
        assert trained.model().people == ["Amber", "Birch", "Cedar"]
        cli("enroll", "birch", "--seconds", 25, "--stream", "right")
    assert [r.user for r in trained.recordings()[6:] if r.labels] == ["Birch"]


def test_samples_after_headset_off_are_not_labeled(daemon, home):
    server, remove_headset = daemon(), threading.Event()
    with stream_person(server, 4, remove_headset=remove_headset):
        command = [*WEARER_COMMAND, "enroll", "Anna", "--seconds", "600"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: any(r.enrolment and r.seconds > 30 for r in Wearer().recordings()))
            remove_headset.set()
            assert "taken off" in process.stderr.read()
    assert process.returncode == 0
    [recording] = [recording for recording in Wearer().recordings() if recording.labels]
    [marker_row] = Wearer().read(recording.id).markers
    assert marker_row - 2 <= recording.labels[0].stop <= marker_row


def test_pause_stops_recording_and_identification_across_restarts(cli, daemon, trained):
    def count_votes_and_recordings(server):
        with RawPublisher(server.address) as publisher:
            publisher.send_samples(simulate_samples(0, 5))
            publisher.send_end()
        server.wait_for_event("stream_end")
        return len(server.get_events("vote")), len(trained.recordings())

    first = daemon()
    cli("pause")
    assert count_votes_and_recordings(first) == (0, 6)
    first.stop()
    second = daemon()
    assert count_votes_and_recordings(second) == (0, 6)
    assert "paused" in cli("enroll", "Anna", check=False).stderr
    cli("resume")
    assert count_votes_and_recordings(second) == (5, 7)


def test_daemon_reloads_models_and_keeps_the_current_one_if_loading_fails(cli, daemon, trained):
    server, first = daemon(), trained.model().id
    with stream_person(server, 1):
        cli("train", "--recipe", "moore")
        second = server.wait_for_event("model", recipe="moore")["model"]
        server.wait_for_event("vote")
        cli("models", "rollback")
        server.wait_for_event("model", model=first)

        (trained.home.models / f"{second}.npz").write_bytes(b"PK")
        (trained.home.models / "active").write_text(second)
        assert "stays in use" in server.wait_for_event("warning")["message"]
        cli("rename", "birch", "Бук")
        server.wait_for_event("vote", user="Бук")
        status = client.get_status(trained.home)
        assert status.model.id == first
        assert status.streams[0].rates_hz["body"] == pytest.approx(72, rel=0.2)
        assert "Бук (" in cli("status").stdout
    end = server.wait_for_event("stream_end", dropped=0)
    assert trained.recordings()[-1].samples == end["samples"]
    times = [vote["t"] for vote in server.get_events("vote")]
    assert times == sorted(times)


def test_label_closes_an_open_recording(cli, daemon, home):
    server = daemon()
    with stream_person(server, 0):
        recording_id = server.wait_for_event("recording_start")["recording"]
        cli("label", recording_id, "Amber")
        server.wait_for_event("recording_start")
        time.sleep(0.2)
    labeled, rest = Wearer().recordings()
    assert (labeled.labels[0].rows, rest.labels) == ((0, labeled.samples), ())


def test_failed_enroll_and_undo_change_neither_labels_nor_models(daemon, trained, monkeypatch):
    def get_state():
        return (
            [r.labels for r in trained.recordings() if r.labels],
            sorted(trained.home.models.iterdir()),
            trained.model().id,
        )

    def raise_error(*arguments):
        raise RuntimeError("injected")

    server = daemon()
    with stream_person(server, 5), Archive(trained.home) as archive:
        session = EnrollmentSession(archive, "Dahlia", "quest", None)
        list(session.record_samples(20))
        initial_state = get_state()
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="injected"):
            patch.setattr(Transaction, "activate_model", raise_error)
            session.commit_enrollment()
        assert get_state() == initial_state
        assert archive.find_person("Dahlia") is None

        session.commit_enrollment()
        enrolled_state = get_state()
        assert trained.model().people[-1] == "Dahlia"
        monkeypatch.setattr(Transaction, "delete_person", raise_error)
        with pytest.raises(RuntimeError, match="injected"):
            undo_enrollment(trained.home, plan_undo(archive, None), SILENT_PROGRESS)
        assert get_state() == enrolled_state


def test_running_enrollment_excludes_a_second_one_and_delete(cli, daemon, home):
    server, remove_headset = daemon(), threading.Event()
    with stream_person(server, 4, remove_headset=remove_headset):
        command = [*WEARER_COMMAND, "enroll", "Anna", "--seconds", "3000"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            [first] = wait_until(lambda: [r for r in Wearer().recordings() if r.enrolment and r.seconds > 25])
            assert "another `wearer enroll`" in cli("enroll", "Ben", check=False).stderr
            assert first.id not in cli("delete", "--unlabelled", "--yes").stdout
            assert "is using the recording" in cli("delete", first.id, "--yes", check=False).stderr
            remove_headset.set()
            assert "What would help most" in process.communicate()[0]
    assert [(r.id, r.user) for r in Wearer().recordings() if r.enrolment] == [(first.id, "Anna")]

    declined = cli("enroll", "--undo", input="n\n", check=False)
    assert ("the enrolment of Anna" in declined.stdout, Wearer().model().people) == (True, ["Anna"])


def test_enroll_asks_if_the_model_rejects_the_wearer(cli, daemon, trained):
    server = daemon()
    with stream_person(server, 7):
        declined = cli("enroll", "Amber", "--seconds", 30, input="n\n", check=False)
    assert "does not look like Amber" in declined.stderr
    assert not any(recording.labels for recording in trained.recordings()[6:])


def test_enroll_at_the_disk_reserve_names_the_setting(cli, daemon, home):
    Wearer().home.settings.write_text("min_free_mb = 900000000")
    server = daemon()
    with stream_person(server, 0):
        message = cli("enroll", "Anna", check=False).stderr
    assert "nobody was enrolled (0 of the 20 required seconds were usable), because recording stopped" in message
    assert "min_free_mb" in message
