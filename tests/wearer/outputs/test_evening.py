"""Changes, actions and history together, through the daemon's socket. The people are simulated."""

import json
import sys

import pytest

from harness import RawPublisher, parse_json_lines, simulate_samples, wait_until

ACTION = (
    "import os, sys; e = os.environ; "
    "print(e['WEARER_PREVIOUS_USER'], e['WEARER_USER'], sep='>', file=open(sys.argv[1], 'a')); sys.exit(3)"
)


def configure_action(trained, log_path):
    command = json.dumps([sys.executable, "-Sc", ACTION, str(log_path)])
    trained.home.settings.write_text(f"on_change = {command}")


def list_history(cli):
    return [(row["user"], row["seconds"]) for row in parse_json_lines(cli("history", "--json").stdout)]


def test_evening_gives_changes_actions_and_history_but_its_replay_does_not(cli, daemon, trained, tmp_path):
    configure_action(trained, log_path := tmp_path / "actions.txt")
    process = daemon()
    with RawPublisher(process.address) as publisher:
        for turn, person_index in enumerate((0, 5, 1)):
            samples = simulate_samples(person_index, 40, start_s=41 * turn)
            samples.markers[len(samples) - 1] = "headset_off"
            publisher.send_samples(samples)
        publisher.send_end()
    process.wait_for_event("stream_end")
    cli("replay", process.get_events("recording_start")[0]["recording"], "--speed", 0)
    process.wait_for_event("stream_end")
    assert process.stop() == 0

    changes = [(event["user"], event["replay"]) for event in process.get_events("wearer_changed")]
    assert changes == [(user, is_replay) for is_replay in (False, True) for user in ("Amber", None, "Birch", None)]
    assert all("time" in event for event in process.events)
    assert log_path.read_text().split() == [">Amber", "Amber>", ">Birch", "Birch>"]
    assert any("exited with status 3" in event["message"] for event in process.get_events("warning"))
    assert list_history(cli) == [(user, pytest.approx(40, abs=2)) for user in ("Amber", None, "Birch")]


def test_history_without_recording_respects_pause_and_forget(cli, daemon, trained):
    process, samples = daemon("--no-record", "--timeout", 600), simulate_samples(0, 120)
    with RawPublisher(process.address) as publisher:
        publisher.send_samples(samples[: 40 * 72 + 1])
        process.wait_for_event("vote", t=40.0, user="Amber")
        cli("pause")
        process.wait_for_event("wearer_changed", user=None, previous_user="Amber")
        publisher.send_samples(samples[40 * 72 + 1 : 80 * 72])
        wait_until(lambda: json.loads(cli("status", "--json").stdout)["streams"][0]["samples"] == 80 * 72)
        cli("resume")
        assert list_history(cli) == [("Amber", pytest.approx(40, abs=2))]
        publisher.send_samples(samples[80 * 72 :])
        process.wait_for_event("wearer_changed", user="Amber")
        cli("forget", "Amber", "--yes")
        process.wait_for_event("wearer_changed", user=None)
        assert process.stop() == 0
    assert list_history(cli) == []
