"""Integration tests of the Rust tap and the daemon."""

import time

import numpy as np

from harness import wait_until
from wearer import Wearer
from wearer.common.home import Home
from wearer.protocol import client
from wearer_models.core.channels import CHANNEL_COUNT, PARTS

HEAD_POSE = [0, 1.5, 0, 0, 0, 0, 1]


def count_received_samples():
    return sum(stream.sample_count for stream in client.get_status(Home()).streams)


def send_row(tap, nanoseconds, row):
    parts = {name: row[part.columns] for name, part in PARTS.items() if not np.isnan(row[part.columns]).all()}
    if "tongue" in parts:
        parts["face"] = [*parts["face"], *parts.pop("tongue")]
    tap.send_sample(nanoseconds, **parts)


def test_every_field_is_archived_bit_for_bit(start_tap, daemon):
    rng = np.random.default_rng(0)
    values = rng.integers(2**32, size=(200, CHANNEL_COUNT), dtype=np.uint32).view(np.float32)
    values[~np.isfinite(values)] = -0.0
    for row in values[100:]:
        for name, part in PARTS.items():
            if rng.random() < 0.3:
                for absent in (name, f"{name}_velocity", "tongue" if name == "face" else name):
                    row[PARTS.get(absent, part).columns] = np.nan
    values[:, PARTS["ipd"].columns] = np.float32(0.0631)
    nanoseconds = 987_654_321_012_345 + np.arange(200) * 3_703_703

    process, start_time_ns = daemon(), time.time_ns()
    tap = start_tap(process.address)
    tap.wait_for_log("reached the daemon")
    tap.send_line("ipd 0.0631")
    for time_ns, row in zip(nanoseconds, values, strict=True):
        send_row(tap, time_ns, row)
    wait_until(lambda: count_received_samples() == 200)
    for count, line in enumerate(("recenter", "off", "on"), 201):
        tap.send_line(line)
        wait_until(lambda count=count: count_received_samples() == count)
    tap.finish_stream()
    end = process.wait_for_event("stream_end")
    assert (end["samples"], end["dropped"], end["reason"]) == (203, 0, "finished")
    assert process.stop() == 0

    [recording] = Wearer().recordings()
    stored = Wearer().read(recording.id)
    assert (recording.details.source, recording.details.source_version) == ("alvr", "0.0.0-pipe")
    is_tracked = ~np.isnan(values)
    assert np.array_equal(~np.isnan(stored.values[:200]), is_tracked)
    assert stored.values[:200][is_tracked].tobytes() == values[is_tracked].tobytes()
    assert stored.time[:200].tolist() == [
        seconds + remainder_ns / 1e9 for seconds, remainder_ns in zip(*np.divmod(nanoseconds, 10**9), strict=True)
    ]
    assert stored.seq.tolist() == list(range(203))
    assert stored.markers == {200: "recenter", 201: "headset_off", 202: "headset_on"}
    assert start_time_ns < stored.pc_time_ns.min() <= stored.pc_time_ns.max() < time.time_ns()


def test_tap_reconnects_after_daemon_is_killed(start_tap, daemon):
    first = daemon()
    tap = start_tap(first.address)
    tap.send_line("ipd 0.0625")
    indexes = iter(range(10**6))

    def send_batch():
        for _ in range(10):
            tap.send_sample(next(indexes) * 5_000_000, head=HEAD_POSE)
            time.sleep(0.005)

    wait_until(lambda: send_batch() or count_received_samples() > 50)
    first.kill()
    for _ in range(4):
        send_batch()
    last_outage_index = next(indexes)
    tap.send_sample(last_outage_index * 5_000_000, head=HEAD_POSE)
    time.sleep(0.5)
    second = daemon(address=first.address)
    wait_until(lambda: send_batch() or count_received_samples() > 50)
    assert "lost the daemon" in tap.finish_stream()
    recording_id = second.wait_for_event("recording_start")["recording"]
    end = second.wait_for_event("stream_end")
    assert (end["dropped"], end["reason"]) == (0, "finished")
    assert second.get_events("stream_start")[0]["source"] == "alvr"
    assert second.stop() == 0

    stored = Wearer().read(recording_id)
    assert stored.seq[0] > last_outage_index
    assert stored.seq.tolist() == list(range(stored.seq[0], next(indexes)))
    assert (stored.values[:, PARTS["ipd"].columns] == 0.0625).all()
