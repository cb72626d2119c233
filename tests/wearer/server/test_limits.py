import copy

import numpy as np
import psutil
import pytest
import zmq

from harness import RawPublisher, simulate_samples, wait_until
from wearer import Wearer
from wearer.protocol import client
from wearer.protocol.wire import InvalidMessageError
from wearer.server.timestamps import MAX_BURST_SAMPLES, TimestampValidator


def test_wire_limits_hold_in_bounded_memory(daemon, trained):
    process, samples = daemon(), simulate_samples(0, 60)
    process.wait_for_event("model")
    start_bytes = psutil.Process(process.process.pid).memory_info().rss
    with RawPublisher(process.address) as publisher:
        publisher.socket.send_multipart([bytes(1 << 20)] * 400, copy=False)
        publisher.send_message("sample", seq=0, time=1.8e12, pc_ns=0, parts=0, data=b"")
        publisher.send_message("end", stream="unopened", seq=0)
    assert "seconds" in process.wait_for_event("rejected", kind="wrong_time_unit")["message"]
    assert psutil.Process(process.process.pid).memory_info().rss < start_bytes + 20e6

    with RawPublisher(process.address, "milliseconds") as publisher:
        publisher.send_samples(copy.replace(samples, time=samples.time * 1000))
        publisher.send_end()
    process.wait_for_event("stream_end")
    assert not process.get_events("vote", "recording_start")

    with RawPublisher(process.address, "frozen") as publisher:
        for seq in range(2 * MAX_BURST_SAMPLES):
            publisher.send_message("sample", seq=seq, time=0.0, pc_ns=0, parts=0, data=b"")
        publisher.send_end()
    process.wait_for_event("stream_end")
    archived_count = trained.recordings()[-1].samples
    assert archived_count <= MAX_BURST_SAMPLES
    assert client.get_status(trained.home).rejected == {
        "multipart": 1,
        "wrong_time_unit": 1 + len(samples),
        "too_fast": 2 * MAX_BURST_SAMPLES - archived_count,
    }


@pytest.mark.parametrize(("scale", "unit"), [(1e3, "milliseconds"), (1e6, "microseconds"), (1e9, "nanoseconds")])
@pytest.mark.parametrize("rate_hz", [30, 270, 1000])
def test_wrong_time_unit_is_named(scale, unit, rate_hz):
    time_s = np.arange(16) / rate_hz
    samples = copy.replace(simulate_samples(0, 1)[:16], time=time_s * scale, pc_time_ns=(time_s * 1e9).astype(int))
    with pytest.raises(InvalidMessageError, match=unit):
        TimestampValidator().validate_batch(samples, 0.0)


@pytest.mark.parametrize(
    ("time_s", "pc_time_s"), [(np.arange(16.0), np.arange(16)), (np.r_[0:0.1:15j, 1e9], np.zeros(16, int))]
)
def test_slow_source_and_stray_timestamp_are_no_wrong_unit(time_s, pc_time_s):
    validator = TimestampValidator()
    validator.validate_batch(copy.replace(simulate_samples(0, 1)[:16], time=time_s, pc_time_ns=pc_time_s * 10**9), 0.0)
    assert validator.unit_error is None


def test_heartbeats_keep_the_connection(daemon):
    process = daemon()
    with zmq.Context() as context, context.socket(zmq.PUSH) as push, push.get_monitor_socket() as monitor:
        push.heartbeat_ivl, push.heartbeat_timeout = 50, 2000
        push.connect(process.address)
        wait_until(lambda: int.from_bytes(monitor.recv_multipart()[0][:2], "little") == zmq.EVENT_HANDSHAKE_SUCCEEDED)
        assert not monitor.poll(2500)


def test_size_limit_stops_only_unlabeled_recording(daemon, trained):
    trained.home.settings.write_text("max_archive_gb = 0.001")
    process, samples = daemon("--timeout", 600), simulate_samples(1, 10)
    with RawPublisher(process.address) as publisher:
        publisher.send_samples(samples[:360])
        assert "max_archive_gb" in process.wait_for_event("recording_stopped")["cause"]
        wait_until(lambda: client.get_status(trained.home).streams[0].sample_count == 360)
        status = client.send_command(trained.home, "split", enrollment_id="enrollment")
        assert (status.archive_full, status.recording_problem) == (True, None)
        assert status.streams[0].vote
        publisher.send_samples(samples[360:])
        publisher.send_end()
    process.wait_for_event("stream_end")
    assert [recording.samples for recording in Wearer().recordings()[6:]] == [len(samples) - 360]
