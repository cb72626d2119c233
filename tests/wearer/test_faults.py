"""Killed processes, full disks, damaged files and misbehaving publishers, tested with real processes."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pytest

from harness import (
    WEARER_COMMAND,
    RawPublisher,
    find_files_containing,
    parse_json_lines,
    save_samples,
    simulate_samples,
    wait_until,
)
from strategies import assert_samples_equal
from wearer import Wearer
from wearer.protocol import client
from wearer.server.registry import MAX_STREAMS
from wearer_models.core.samples import concatenate_samples

pytestmark = pytest.mark.skipif(os.name != "posix", reason="fault injection needs POSIX signals and resource limits")

KILL_COUNT = 6  # One kill in each of this many equal parts of a command's duration.


def damage_file(path, damage_type):
    data = bytearray(path.read_bytes())
    middle = len(data) // 2
    if damage_type == "truncated":
        del data[middle:]
    else:
        data[middle : middle + 5000] = bytes(byte ^ 0x55 for byte in data[middle : middle + 5000])
    path.write_bytes(data)


def test_kills_lose_at_most_the_last_second(daemon, home):
    rng, samples, expected_counts = random.Random(0), simulate_samples(0, 10, rate_hz=270), {}
    for max_duration_s, killed_child_count in itertools.product([0.02, 0.2, 1.6], [0, 1]):
        daemon_process, sent_counts = daemon(), []
        known_ids = {recording.id for recording in Wearer().recordings()}
        with RawPublisher(daemon_process.address) as publisher:
            publisher.socket.linger = 0
            publisher.send_samples(samples[:16])
            daemon_process.wait_for_event("stream_start")
            start_time, duration_s = time.monotonic(), max_duration_s * rng.uniform(0.7, 1)
            while (elapsed_s := time.monotonic() - start_time) < duration_s:
                publisher.send_samples(samples[publisher.seq : max(int(elapsed_s * 270), publisher.seq)])
                sent_counts.append((elapsed_s, publisher.seq))
                time.sleep(0.005)
            children = psutil.Process(daemon_process.process.pid).children()
            daemon_process.kill()
        for process in children[:killed_child_count]:
            process.kill()
        min_sample_count = max([count for elapsed_s, count in sent_counts if elapsed_s < duration_s - 1], default=0)
        new_recordings = [recording for recording in Wearer().recordings() if recording.id not in known_ids]
        assert sum(recording.samples for recording in new_recordings) >= min_sample_count
        expected_counts |= {recording.id: recording.samples for recording in new_recordings if recording.samples}

    last_daemon = daemon()
    wait_until(lambda: {recording.form for recording in Wearer().recordings()} == {"table"}, timeout_s=200)
    assert last_daemon.stop() == 0
    assert {recording.id: recording.samples for recording in Wearer().recordings()} == expected_counts
    for recording_id, count in expected_counts.items():
        assert_samples_equal(Wearer().read(recording_id), samples[:count])
    assert not list((home / "scratch").iterdir())


def test_sigterm_loses_nothing(cli, daemon, trained, tmp_path):
    daemon_process, samples = daemon(), simulate_samples(0, 60, rate_hz=270)
    cli("replay", save_samples(tmp_path / "input.parquet", samples), "--speed", 0)
    assert daemon_process.stop() == 0
    assert_samples_equal(trained.read(trained.recordings()[-1].id), samples)


@pytest.mark.parametrize("command", ["import", "train", "forget"])
def test_killed_command_leaves_consistent_home(cli, trained, home, tmp_path, command):
    batches = [simulate_samples(5, 4, seed=seed) for seed in range(8)]
    files = [save_samples(tmp_path / f"{index}.parquet", samples) for index, samples in enumerate(batches)]
    birch, amber = simulate_samples(1, 10), simulate_samples(0, 10, start_s=20)
    shared = trained.add([birch, amber])
    cli("label", shared.id, "Birch", "--to", 15)
    cli("label", shared.id, "Amber", "--from", 15)
    arguments = {"import": [*files, "--user", "Dahlia"], "train": [], "forget": ["Birch", "--yes"]}[command]
    before = {recording.id for recording in trained.recordings()}
    shutil.copytree(home, tmp_path / "before")

    def start_command():
        """Restore the home, start the command, and return once it has opened the catalogue."""
        shutil.rmtree(home)
        shutil.copytree(tmp_path / "before", home)
        process = psutil.Popen(
            [*WEARER_COMMAND, command, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: any("catalogue" in file.path for file in process.open_files()), poll_interval_s=0.002)
        return process, time.monotonic()

    process, start_time = start_command()
    assert process.wait() == 0
    duration_s, rng = time.monotonic() - start_time, random.Random(0)
    for index in range(KILL_COUNT):
        process, _ = start_command()
        time.sleep(duration_s * (index + rng.random()) / KILL_COUNT)
        process.kill()
        process.wait()

        recordings = trained.recordings()
        assert all(len(trained.read(recording.id)) == recording.samples for recording in recordings)
        assert [event["best"] for event in trained.model().identify(amber) if "best" in event][-1] == "Amber"
        assert {path.stem for path in (home / "recordings").iterdir()} == {recording.id for recording in recordings}
        assert not list((home / "scratch").iterdir())
        if before <= {recording.id for recording in recordings}:
            assert_samples_equal(trained.read(shared.id), concatenate_samples([birch, amber]))
        else:
            assert command == "forget"
            assert_samples_equal(trained.read(shared.id), amber)
            assert not find_files_containing(home, "Birch")


def test_write_error_stops_only_recording_which_resumes(daemon, trained):
    import resource

    daemon_process, samples = daemon(), simulate_samples(1, 120)
    with RawPublisher(daemon_process.address) as publisher:
        publisher.send_samples(samples[:720])
        first = daemon_process.wait_for_event("recording_start")["recording"]
        wait_until(lambda: trained.recordings()[-1].samples == 720)
        resource.prlimit(daemon_process.process.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        publisher.send_samples(samples[720:1440])
        assert "too large" in daemon_process.wait_for_event("recording_stopped")["cause"]
        publisher.send_samples(samples[1440:2160])
        daemon_process.wait_for_event("vote", t=29.0, user="Birch")
        assert client.get_status(trained.home).streams[0].recording_id is None

        resource.prlimit(daemon_process.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        while not client.get_status(trained.home).streams[0].recording_id:
            # Paced, so that the samples outlast the daemon's retry interval.
            publisher.send_samples(samples[publisher.seq : publisher.seq + 8])
            time.sleep(0.05)
        daemon_process.wait_for_event("recording_resumed")
    assert daemon_process.stop() == 0
    kept, resumed = trained.recordings()[6:]
    assert (kept.id, kept.form, kept.samples) == (first, "table", 720)
    assert_samples_equal(trained.read(first), samples[: kept.samples])
    assert_samples_equal(trained.read(resumed.id), samples[publisher.seq - resumed.samples : publisher.seq])


def test_recording_stops_before_the_disk_is_full(daemon, trained, home):
    trained.home.settings.write_text(f"min_free_mb = {2 * shutil.disk_usage(home).total // 10**6}")
    daemon_process = daemon()
    with RawPublisher(daemon_process.address) as publisher:
        publisher.send_samples(simulate_samples(1, 15))
    assert "is free" in daemon_process.wait_for_event("recording_stopped")["cause"]
    daemon_process.wait_for_event("vote", user="Birch")
    assert daemon_process.stop() == 0
    assert len(trained.recordings()) == 6


@pytest.mark.parametrize("damage_type", ["truncated", "corrupt"])
class TestDamage:
    def test_table_is_quarantined_and_restored_by_import(self, cli, trained, home, tmp_path, damage_type):
        damaged = trained.recordings()[0]
        cli("export", damaged.id, tmp_path / "backup.parquet")
        damage_file(home / "recordings" / f"{damaged.id}.parquet", damage_type)
        assert f"{damaged.id}.parquet" in cli("train", "--recipe", "moore").stderr
        assert (home / "damaged" / f"{damaged.id}.parquet").exists()
        assert trained.model().people == ["Amber", "Birch", "Cedar"]
        cli("import", tmp_path / "backup.parquet")
        assert trained.recordings()[0] == damaged
        cli("check")

    def test_catalogue_is_rebuilt_from_files(self, cli, trained, home, damage_type):
        cli("label", trained.recordings()[0].id, "Zoë", "--from", 30, "--yes")
        before = trained.recordings()
        damage_file(home / "catalogue.sqlite", damage_type)
        assert "catalogue.sqlite is damaged" in cli("recordings").stderr
        assert trained.recordings() == before
        assert trained.model().people == ["Amber", "Birch", "Cedar"]
        cli("forget", "Birch", "--yes")
        assert not find_files_containing(home, "Birch")

    def test_model_is_reported_and_quarantined(self, cli, trained, home, tmp_path, damage_type):
        damaged = trained.train().id
        damage_file(home / "models" / f"{damaged}.npz", damage_type)
        [line] = cli(
            "identify", save_samples(tmp_path / "input.parquet", simulate_samples(0, 2)), check=False
        ).stderr.splitlines()
        assert f"{damaged}.npz is damaged" in line
        assert (home / "damaged" / f"{damaged}.npz").exists()
        cli("models", "rollback")
        cli("identify", tmp_path / "input.parquet")

    def test_cached_features_are_recomputed(self, trained, home, damage_type):
        before = list(trained.model().identify(simulate_samples(0, 5)))
        for path in (home / "cache").rglob("*.npz"):
            damage_file(path, damage_type)
        assert list(trained.train().identify(simulate_samples(0, 5))) == before

    def test_valid_journal_entries_are_recovered(self, daemon, trained, home, damage_type):
        daemon_process, samples = daemon(), simulate_samples(0, 20)
        with RawPublisher(daemon_process.address) as publisher:
            publisher.send_samples(samples)
            wait_until(lambda: trained.recordings()[-1].samples == len(samples))
        daemon_process.kill()
        [journal] = (home / "recordings").glob("*.journal")
        damage_file(journal, damage_type)
        assert journal.name in daemon().wait_for_event("warning")["message"]
        wait_until(lambda: trained.recordings()[-1].form == "table")
        saved = trained.read(journal.stem)
        assert (0.3 if damage_type == "truncated" else 0.8) * len(samples) < len(saved) < len(samples)
        assert saved.values.tobytes() == samples.values[saved.seq].tobytes()
        assert (home / "damaged" / journal.name).exists() == (damage_type == "corrupt")


def test_tables_are_recovered_without_sidecars_or_catalogue(cli, trained, home):
    before = {(r.id, r.samples, r.digest) for r in trained.recordings()}
    for path in [home / "catalogue.sqlite", *(home / "recordings").glob("*.json")]:
        path.unlink()
    assert {(r.id, r.samples, r.digest) for r in trained.recordings()} == before


def test_misbehaving_publishers_do_not_affect_healthy_stream(daemon, trained):
    daemon_process, samples = daemon("--timeout", 2), simulate_samples(1, 30)
    sample = {"pc_ns": 0, "parts": 1, "data": bytes(28)}

    def send_invalid_stream(stream_id):
        with RawPublisher(daemon_process.address, stream_id) as publisher:
            for seq in range(5000):
                if stream_id == "many":
                    publisher.send_message("sample", stream=f"id{seq}", seq=0, time=0.0, **sample)
                    if seq % 2:
                        publisher.send_message("end", stream=f"id{seq}", seq=1)
                elif stream_id == "flood":
                    for _ in range(20):
                        publisher.send_message("sample", seq=seq, time=0.0, **sample)
                else:
                    publisher.send_message("sample", seq=seq, time=(seq % 3) * 3e8, **sample)

    with RawPublisher(daemon_process.address, "healthy") as healthy:
        healthy.send_samples(samples[:100])
        daemon_process.wait_for_event("stream_start", stream="healthy")
        threads = [
            threading.Thread(target=send_invalid_stream, args=[stream_id]) for stream_id in ("flood", "jumps", "many")
        ]
        for thread in threads:
            thread.start()
            time.sleep(0.1)
        while healthy.seq < len(samples):
            healthy.send_samples(samples[healthy.seq : healthy.seq + 20])
            time.sleep(0.02)
        healthy.send_end()
        for thread in threads:
            thread.join()
    daemon_process.wait_for_event("stream_end", stream="healthy", samples=len(samples), dropped=0)
    votes = [event for event in daemon_process.get_events("vote") if event["stream"] == "healthy"]
    assert all(vote.pop("time") for vote in votes)
    assert votes == [event for event in trained.model().identify(samples, "healthy") if event["event"] == "vote"]
    status = client.get_status(trained.home)
    assert len(status.streams) <= MAX_STREAMS
    assert status.rejected["too_many_streams"] > 4000
    assert psutil.Process(daemon_process.process.pid).memory_info().rss < 200e6


def test_stopped_daemon_applies_backpressure_to_replay(daemon, trained, tmp_path):
    daemon_process, samples = daemon("--timeout", 1), simulate_samples(0, 120, rate_hz=270)
    with subprocess.Popen(
        [*WEARER_COMMAND, "replay", save_samples(tmp_path / "input.parquet", samples), "--speed", "0"]
    ) as replay:
        daemon_process.wait_for_event("vote")
        daemon_process.process.send_signal(signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            replay.wait(3)
        daemon_process.process.send_signal(signal.SIGCONT)
    assert daemon_process.wait_for_event("stream_end", dropped=0)["samples"] == len(samples)


def test_concurrent_commands_are_safe_while_daemon_records(cli, daemon, trained, tmp_path):
    daemon_process, samples = daemon(), simulate_samples(0, 60)
    files = [save_samples(tmp_path / f"{seed}.parquet", simulate_samples(5, 25, seed=seed)) for seed in range(2)]
    commands = [
        ["replay", save_samples(tmp_path / "input.parquet", samples), "--speed", "15"],
        ["import", *files, "--user", "Dahlia"],
        ["import", *files, "--user", "dahlia"],
        ["train"],
        ["forget", "Cedar", "--yes"],
        ["check"],
    ]
    processes = [subprocess.Popen([*WEARER_COMMAND, *arguments]) for arguments in commands]
    assert [process.wait() for process in processes] == [0] * len(commands)
    daemon_process.wait_for_event("stream_end", samples=len(samples), dropped=0)
    rows = parse_json_lines(cli("recordings", "--json").stdout)
    assert sorted(row["user"].title() for row in rows if row["user"]) == sorted(["Amber", "Birch", "Dahlia"] * 2)
    assert_samples_equal(concatenate_samples(trained.read(row["id"]) for row in rows if not row["user"]), samples)
    assert "Cedar" not in trained.model().people
