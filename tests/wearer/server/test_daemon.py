import json
import signal
import socket
import time

import pytest

from harness import RawPublisher, find_free_address, parse_json_lines, save_samples, simulate_samples
from strategies import assert_samples_equal
from wearer import Wearer
from wearer.protocol import client
from wearer_models.core.samples import concatenate_samples


def get_decision_events(events, stream=None):
    selected = [e for e in events if e["event"] in ("block", "vote") and stream in (None, e["stream"])]
    return [{key: value for key, value in event.items() if key not in ("stream", "time")} for event in selected]


def test_identify_and_replay_give_equal_events_at_any_speed(cli, daemon, trained, tmp_path):
    samples = concatenate_samples(
        [simulate_samples(0, 6, rate_hz=270), simulate_samples(1, 3.7, rate_hz=216, start_s=15)]
    )
    samples.markers.update({400: "recenter", 1600: "headset_off", 1601: "headset_on"})
    path = save_samples(tmp_path / "run.parquet", samples)
    expected = parse_json_lines(cli("identify", "--json", path).stdout)
    names = [event["event"] for event in get_decision_events(expected)]
    assert names == ["block", "vote"] * (len(names) // 2)
    assert {"Amber", "Birch"} <= {event.get("guess") for event in expected}

    process = daemon()
    for speed in (1, 0):
        cli("replay", path, "--speed", speed)
        end = process.wait_for_event("stream_end", samples=len(samples), dropped=0)
        assert get_decision_events(process.events, end["stream"]) == get_decision_events(expected)
    assert process.stop() == 0
    for recording in trained.recordings()[-2:]:
        assert recording.form == "table"
        assert_samples_equal(trained.read(recording.id), samples)


@pytest.mark.parametrize("recipe", ["default", "behavr"])
def test_real_recordings_are_identified_after_import_and_training(cli, daemon, shared, tmp_path, recipe):
    cafe = shared / "datasets" / "cafe"
    rows = [row.split(",") for row in (cafe / "manifest.csv").read_text().splitlines()[1:13]]
    manifest = "".join(f"{cafe / file},{user},{role}\n" for file, user, _, role in rows)
    (tmp_path / "manifest.csv").write_text(f"file,user,role\n{manifest}")
    cli("import", "--manifest", tmp_path / "manifest.csv")
    cli("train", "--recipe", recipe)
    [model] = parse_json_lines(cli("models", "--json").stdout)
    assert len(model["lessons"]) == 3

    process = daemon()
    file, user, _, role = rows[0]
    assert role == "test"
    cli("replay", cafe / file, "--speed", 0)
    process.wait_for_event("stream_end", dropped=0)
    assert get_decision_events(process.events) == get_decision_events(
        parse_json_lines(cli("identify", "--json", cafe / file).stdout)
    )
    assert recipe != "default" or {vote["user"] for vote in process.get_events("vote")} == {None, user}


def test_concurrent_streams_have_independent_state(daemon, trained):
    process, samples_by_stream = daemon(), {"one": simulate_samples(0, 15), "two": simulate_samples(2, 15)}
    with RawPublisher(process.address, "one") as first, RawPublisher(process.address, "two") as second:
        for start in range(0, 1200, 50):
            for publisher in (first, second):
                publisher.send_samples(samples_by_stream[publisher.stream_id][start : start + 50])
        first.send_end()
        second.send_end()
    process.wait_for_event("stream_end")
    process.wait_for_event("stream_end")
    for name, samples in samples_by_stream.items():
        assert get_decision_events(process.events, name) == get_decision_events(trained.model().identify(samples))
    assert {vote["stream"]: vote["user"] for vote in process.get_events("vote")} == {"one": "Amber", "two": "Cedar"}


def test_headset_off_marker_clears_the_user_without_a_following_sample(daemon, trained):
    process, samples = daemon("--timeout", 600), simulate_samples(1, 15.2)
    with RawPublisher(process.address) as publisher:
        publisher.send_samples(samples)
        process.wait_for_event("vote", t=15.0, user="Birch")
        time.sleep(0.2)
        publisher.send_message(
            "sample", seq=len(samples), time=samples.time[-1], pc_ns=0, parts=0, data=b"", marker="headset_off"
        )
        assert process.wait_for_event("vote")["user"] is None
    assert process.stop() == 0


def test_daemon_without_a_model_archives_and_times_out_streams(daemon):
    process, samples = daemon("--timeout", 0.5), simulate_samples(0, 3)
    assert "wearer enroll" in process.wait_for_event("no_model")["message"]
    with RawPublisher(process.address) as publisher:
        publisher.send_message("start", source="alvr", source_version="20.14.1", user="Mallory")
        publisher.send_samples(samples)
    process.wait_for_event("stream_end", reason="timeout", samples=len(samples))
    [recording] = Wearer().recordings()
    assert (recording.user, recording.details.source_version, recording.samples) == (None, "20.14.1", len(samples))
    assert process.get_events("recording_start")
    assert not process.get_events("block", "vote")


def test_invalid_messages_are_dropped_counted_and_logged_at_a_limited_rate(daemon):
    process = daemon()
    with RawPublisher(process.address) as publisher:
        for _ in range(300):
            publisher.socket.send(b"\xc1")
            publisher.send_message("start", v=2)
        publisher.socket.send(bytes(20_000_000))
        publisher.send_message("start", stream="\x1b[2J")
        publisher.send_samples(simulate_samples(0, 1)[:50])
        publisher.send_end()
    process.wait_for_event("stream_end", samples=50)
    counts = client.get_status(Wearer().home).rejected
    assert counts == {"malformed": 301, "wrong_version": 300, "oversized": 1}
    assert process.stop() == 0
    assert len(process.get_events("rejected")) <= 9
    assert {event["kind"]: event["count"] for event in process.get_events("rejected")} == counts


def test_dropped_count_equals_the_sequence_gaps(daemon):
    process, samples = daemon(), simulate_samples(0, 2)
    with RawPublisher(process.address) as publisher:
        for first_seq in (500, 517, 530, 0):
            publisher.seq = first_seq
            publisher.send_samples(samples[:10])
        publisher.seq += 4
        publisher.send_end()
    process.wait_for_event("stream_end", samples=40, dropped=7 + 3 + 4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--listen", "tcp://0.0.0.0:5757"], "not a loopback address"),
        (["run", "--listen", "5757"], "not an address"),
        (["identify", "x.parquet"], "no model yet"),
        (["train"], "no labelled recordings"),
        (["train", "--recipe", "best"], "no recipe 'best'"),
        (["replay", "nothing"], "no recording 'nothing'"),
        (["replay", "nothing.parquet"], "nothing.parquet"),
        (["enroll", "Amber"], "no daemon is running"),
        (["forget", "Amber", "--yes"], "no person named 'Amber'"),
    ],
)
def test_command_error_is_one_line_with_its_cause(cli, arguments, cause):
    result = cli(*arguments, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert cause in line


def test_address_in_use_error_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = cli("run", "--listen", f"tcp://127.0.0.1:{occupied_socket.getsockname()[1]}", check=False)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "in use" in line


def test_each_home_allows_one_daemon(cli, daemon, tmp_path):
    first = daemon()
    assert "already running" in cli("run", "--listen", find_free_address(), check=False).stderr
    daemon(env={"WEARER_HOME": str(tmp_path / "other")})
    assert json.loads(cli("status", "--json").stdout)["listen"] == first.address
    assert first.stop(signal.SIGINT) == 0


def test_source_version_mismatch_is_reported(cli, daemon):
    process = daemon()

    def send_stream(version):
        with RawPublisher(process.address, version) as publisher:
            publisher.send_message("start", source="alvr", source_version=version)
            publisher.send_samples(simulate_samples(0, 25))
            publisher.send_end()
        process.wait_for_event("stream_end")

    send_stream("20.14.1")
    cli("label", Wearer().recordings()[0].id, "Amber")
    cli("train")
    send_stream("20.14.1")
    send_stream("21.0.0")
    assert [(e["stream"], e["trained_on"]) for e in process.get_events("version_mismatch")] == [("21.0.0", ["20.14.1"])]


def test_status_and_events_have_exactly_the_documented_keys(cli, daemon, trained):
    process = daemon("--timeout", 600)
    with RawPublisher(process.address) as publisher:
        publisher.send_samples(simulate_samples(1, 15.2))
    process.wait_for_event("vote", t=15.0)
    status = json.loads(cli("status", "--json").stdout)
    [stream] = status["streams"]
    assert " ".join(status) == (
        "running pid listen paused record recording_problem model rejected streams archive_full dropped "
        "home active_model archive"
    )
    assert " ".join(status["model"]) == "id recipe people sources"
    assert " ".join(stream) == (
        "stream source source_version recording app seconds silent_s samples dropped upstream_gaps rates frozen "
        "block vote interval_start_s interval_offset_s"
    )
    assert [stream["block"], stream["vote"]] == process.events[-2:]
    assert process.stop() == 0
    assert all(event.pop("time") for event in process.events)
    assert {event["event"]: " ".join(event) for event in process.events} == {
        "ready": "listen home message event",
        "model": "model recipe people message event",
        "stream_start": "stream source source_version message event",
        "recording_start": "stream recording app message event",
        "block": "stream t guess groups group_guesses event",
        "vote": "stream t best user confidence state leaders reason event",
        "wearer_changed": "stream t user previous_user replay event",
        "recording_end": "stream recording samples message event",
        "stream_end": "stream samples dropped reason message event",
        "stopped": "message event",
    }
