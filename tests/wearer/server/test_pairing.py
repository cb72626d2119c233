import copy

import numpy as np
import pytest

from harness import simulate_samples
from wearer import Wearer
from wearer.protocol.publisher import Publisher
from wearer.protocol.wire import StreamDescription
from wearer.server.pairing import DuplicateFilter, TiltTrack
from wearer_models.core.samples import concatenate_samples


def create_stream(person_index, start_s=0, stop_s=12, latency_s=0.0):
    samples = simulate_samples(person_index, 12)
    samples = samples[int(np.searchsorted(samples.time, start_s)) : int(np.searchsorted(samples.time, stop_s))]
    return copy.replace(samples, pc_time_ns=((1.8e9 + samples.time + latency_s) * 1e9).astype(int))


def select_second(samples, start_s):
    return samples[slice(*np.searchsorted(samples.time, [start_s, start_s + 1]))]


def filter_stream(capture, tap):
    """Return the timestamps of `capture` that pass."""
    duplicate_filter, track, batches = DuplicateFilter(), TiltTrack(), []
    for start_s in range(12):
        if batch := select_second(tap, start_s):
            track.add_samples(batch)
        batches.append(duplicate_filter.filter_samples(select_second(capture, start_s), [track]))
    return concatenate_samples(filter(None, [*batches, duplicate_filter.take_held_samples()])).time


@pytest.mark.parametrize("latency_s", [-0.05, 0.0, 0.1])
def test_same_headset_is_withheld(latency_s):
    assert not len(filter_stream(create_stream(0, latency_s=latency_s), create_stream(0)))


def test_other_headset_loses_no_sample():
    capture = create_stream(1)
    assert filter_stream(capture, create_stream(0)).tolist() == capture.time.tolist()


def test_capture_continues_where_the_tap_stops():
    capture = create_stream(0)
    assert filter_stream(capture, create_stream(0, stop_s=5)).tolist() == capture.time[capture.time >= 5].tolist()


def test_capture_is_withheld_once_a_tap_starts():
    assert 4.9 < filter_stream(create_stream(0), create_stream(0, start_s=5)).max() < 7


def test_tap_and_capture_give_one_answer_and_one_recording(daemon, trained):
    process, samples = daemon("--timeout", 600), create_stream(0)
    with (
        Publisher(process.address, "tap", StreamDescription("alvr"), blocking=True) as tap,
        Publisher(process.address, "capture", StreamDescription("openvr", app="Archery"), blocking=True) as capture,
    ):
        for start_s in range(12):
            batch = select_second(samples, start_s)
            for publisher in (tap, capture):
                publisher.send_samples(batch, batch.pc_time_ns.tolist())
            if start_s:
                process.wait_for_event("vote", t=float(start_s))
    process.wait_for_event("stream_end")
    assert process.stop() == 0
    assert {event["stream"] for event in process.events if "stream" in event} == {"tap"}
    assert [(r.details.source, r.samples) for r in Wearer().recordings()[6:]] == [("alvr", len(samples))]
