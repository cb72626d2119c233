import subprocess

from harness import WEARER_COMMAND, find_free_address, save_samples, simulate_samples


def test_replay_waits_for_the_daemon(daemon, tmp_path):
    address, samples = find_free_address(), simulate_samples(0, 5)
    path = save_samples(tmp_path / "run.parquet", samples)
    command = [*WEARER_COMMAND, "replay", path, "--to", address, "--speed", "0", "--start", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as replay:
        assert "Waiting for a daemon" in replay.stderr.readline()
        assert daemon(address=address).wait_for_event("stream_end")["samples"] == (samples.time >= 2).sum()
    assert replay.returncode == 0


def test_loop_continues_the_timestamps(daemon, trained, tmp_path):
    process = daemon("--no-record")
    path = save_samples(tmp_path / "run.parquet", simulate_samples(0, 0.7))
    with subprocess.Popen([*WEARER_COMMAND, "replay", path, "--loop", "--speed", "20"]) as replay:
        process.wait_for_event("vote", t=5.0)
        replay.kill()
    assert len(trained.recordings()) == 6


def test_archived_recording_is_stored_again_only_with_the_archive_flag(cli, daemon, trained):
    process, first = daemon(), trained.recordings()[0]
    for source in (first.id, trained.home.recordings / f"{first.id}.parquet"):
        cli("replay", source, "--speed", 0)
        process.wait_for_event("stream_end", samples=first.samples)
    assert len(trained.recordings()) == 6
    cli("replay", first.id, "--speed", 0, "--archive")
    process.wait_for_event("stream_end")
    assert [(r.user, r.samples) for r in trained.recordings()[6:]] == [(None, first.samples)]
