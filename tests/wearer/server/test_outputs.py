"""The daemon's actions, history and `capture` process."""

import json
import sys

import psutil

from harness import parse_json_lines, save_samples, simulate_samples, wait_until


def test_archived_replay_runs_actions_and_adds_history_only_if_asked(cli, daemon, trained, tmp_path):
    script = "import os, sys; print(repr(os.environ['WEARER_USER']), file=open(sys.argv[1], 'a'))"
    command = [sys.executable, "-c", script, str(tmp_path / "actions.txt")]
    trained.home.settings.write_text(f"on_change = {json.dumps(command)}")
    process = daemon()

    def replay_source(*arguments):
        """Return the recording of each of Birch's history entries."""
        cli("replay", *arguments, "--speed", 0)
        process.wait_for_event("wearer_changed", user="Birch")
        process.wait_for_event("stream_end")
        return [row["recording"] for row in parse_json_lines(cli("history", "--json", "--user", "Birch").stdout)]

    [recording_id] = replay_source(save_samples(tmp_path / "input.parquet", simulate_samples(1, 35)))
    assert recording_id == trained.recordings()[-1].id
    assert replay_source(recording_id, "--archive") == [recording_id]
    assert set(replay_source(recording_id, "--live")) == {recording_id, None}
    assert process.stop() == 0
    assert (tmp_path / "actions.txt").read_text().split() == ["'Birch'", "''"] * 2


def test_replay_applies_a_defence(cli, daemon, tmp_path):
    process = daemon()
    path = save_samples(tmp_path / "input.parquet", simulate_samples(1, 2))
    cli("replay", path, "--speed", 0, "--defence", "no-face")
    cli("export", process.wait_for_event("recording_end")["recording"], tmp_path / "output.csv")
    header = (tmp_path / "output.csv").read_text().splitlines()[0]
    assert "head_px" in header
    assert "face_" not in header


def test_capture_is_restarted_and_exits_with_a_killed_daemon(daemon):
    process = daemon("--capture")

    def find_capture():
        children = psutil.Process(process.process.pid).children()
        return next((child for child in children if "capture" in child.cmdline()), None)

    wait_until(find_capture).kill()
    wait_until(lambda: "restarts in 1 s" in process.wait_for_event("warning")["message"])
    capture = wait_until(find_capture)
    process.kill()
    assert not psutil.wait_procs([capture], timeout=60)[1] or capture.status() == psutil.STATUS_ZOMBIE
