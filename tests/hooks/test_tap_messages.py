"""Tests the tap's wire messages with a plain PULL socket."""

import re
import time

import msgpack
import numpy as np
import psutil
import pytest
import zmq
from scipy.spatial.transform import Rotation

from wearer_models.core.channels import FACE_WEIGHTS, PARTS, SENSOR_GROUPS

HEAD_POSE = [0, 1.5, 0, 0, 0, 0, 1]
ALL_PARTS = {name: [0.5] * len(part.channels) for name, part in PARTS.items()} | {"face": [0.5] * 70}


@pytest.fixture
def receiver():
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.rcvtimeo, socket.rcvhwm, socket.rcvbuf = 20_000, 10, 65536
        socket.bind("tcp://127.0.0.1:*")
        yield socket


@pytest.fixture
def connect_tap(start_tap, receiver):
    def start_connected_tap(tap_value="on"):
        tap = start_tap(receiver.last_endpoint.decode(), tap_value)
        tap.wait_for_log("reached the daemon")
        return tap

    return start_connected_tap


def receive_message(socket, message_type):
    while (message := msgpack.unpackb(socket.recv()))["type"] != message_type:
        pass
    return message


def decode_parts(message):
    floats = iter(np.frombuffer(message["data"], "<f4").tolist())
    present = [part for part in PARTS.values() if message["parts"] & part.bit_mask]
    parts = {part.name: [next(floats) for _ in part.channels] for part in present}
    assert not list(floats)
    return parts


@pytest.mark.parametrize(("tap_value", "log"), [(None, "is off"), ("body,eye", 'stays off: WEARER_TAP contains "eye"')])
def test_tap_is_off_if_variable_is_unset_or_invalid(start_tap, receiver, tap_value, log):
    assert log in start_tap(receiver.last_endpoint.decode(), tap_value).finish_stream()
    assert not receiver.poll(50)


def test_log_lists_groups_and_address(start_tap, receiver):
    address = receiver.last_endpoint.decode()
    assert (
        f"is on: it sends body, face to {address.removeprefix('tcp://')}"
        in start_tap(address, "face,body").finish_stream()
    )


def test_start_message_is_sent_first_and_repeated(connect_tap, receiver):
    connect_tap()
    first = msgpack.unpackb(receiver.recv())
    assert [first[key] for key in ("v", "type", "source", "source_version")] == [1, "start", "alvr", "0.0.0-pipe"]
    assert msgpack.unpackb(receiver.recv()) == first


@pytest.mark.parametrize("excluded_group", SENSOR_GROUPS)
def test_each_group_can_be_excluded(connect_tap, receiver, excluded_group):
    tap = connect_tap(",".join(group for group in SENSOR_GROUPS if group != excluded_group))
    tap.send_line("ipd 0.5")
    tap.send_sample(0, **ALL_PARTS)
    parts = decode_parts(receive_message(receiver, "sample"))
    assert set(parts) == {name for name, part in PARTS.items() if part.group != excluded_group}
    if "face" in parts:
        zeroed_weights = {name for name, weight in zip(FACE_WEIGHTS, parts["face"], strict=True) if weight != 0.5}
        assert zeroed_weights == {
            name for name in FACE_WEIGHTS if excluded_group == "eyes" and name.startswith("eyes_look")
        }


@pytest.mark.parametrize(("length", "parts"), [(70, ["face", "tongue"]), (63, ["face"]), (52, [])])
def test_only_63_or_70_face_weights_are_sent(connect_tap, receiver, length, parts):
    connect_tap().send_sample(0, face=[0.5] * length)
    assert list(decode_parts(receive_message(receiver, "sample"))) == parts


def test_stage_space_gaze_is_converted_to_head_space(connect_tap, receiver):
    tap = connect_tap("eyes")
    for seed in range(20):
        head, gaze = Rotation.random(2, random_state=seed)
        tap.send_sample(seed, head=[1, 2, 3, *head.as_quat()], left_eye_in_stage_space=(head * gaze).as_quat())
        assert decode_parts(receive_message(receiver, "sample")) == {
            "left_eye": pytest.approx(gaze.as_quat(), abs=1e-6)
        }


def test_combined_gaze_is_not_sent_as_the_left_eye(connect_tap, receiver):
    tap = connect_tap()
    for eyes, expected in [(["left_eye"], []), (["left_eye", "right_eye"],) * 2, (["left_eye"],) * 2]:
        tap.send_sample(0, "may_have_combined_gaze", **dict.fromkeys(eyes, (0, 0, 0, 1)))
        assert list(decode_parts(receive_message(receiver, "sample"))) == expected


def test_marker_is_sent_without_a_following_sample(connect_tap, receiver):
    tap = connect_tap()
    tap.send_line("recenter")  # ALVR recenters at the start of each stream.
    tap.send_sample(2_000_000_000, "lost", head=HEAD_POSE)
    sample = receive_message(receiver, "sample")
    assert (sample["seq"], sample["lost"], "marker" in sample) == (0, True, False)
    for seq, (line, marker) in enumerate([("recenter",) * 2, ("off", "headset_off"), ("on", "headset_on")], 1):
        tap.send_line(line)
        sample = receive_message(receiver, "sample")
        assert [sample[key] for key in ("seq", "marker", "time", "parts", "data")] == [seq, marker, 2.0, 0, b""]
    tap.finish_stream()
    assert receive_message(receiver, "end")["seq"] == 4


def test_late_daemon_receives_current_state_and_no_stale_samples(start_tap, receiver):
    address = receiver.last_endpoint.decode()
    receiver.unbind(address)
    time.sleep(0.1)  # unbind() is asynchronous.
    tap = start_tap(address)
    tap.send_line("ipd 0.0625")
    tap.send_line("off")
    for index in range(1000):
        tap.send_sample(index, head=HEAD_POSE)
    tap.wait_for_log("waiting for the daemon")
    time.sleep(0.6)
    receiver.bind(address)
    assert receive_message(receiver, "sample")["marker"] == "headset_off"
    tap.send_sample(5_000_000_000, head=HEAD_POSE)
    sample = receive_message(receiver, "sample")
    assert (sample["time"], sample["seq"], decode_parts(sample)["ipd"]) == (5.0, 1001, [0.0625])
    assert "sent 1 samples and dropped 1000" in tap.finish_stream()


def overflow_buffers(tap):
    """Send several times the capacity of the socket buffers, and return the sample count."""
    for index in range(8000):
        tap.send_sample(index, left_hand=[0] * 182, right_hand=[0] * 182)
        if index % 100 == 0:
            time.sleep(0.01)
    return 8000


def test_stalled_daemon_causes_no_memory_growth_and_drops_are_counted(connect_tap, receiver):
    tap = connect_tap()
    sample_count = overflow_buffers(tap)
    rss_before = psutil.Process(tap.process.pid).memory_info().rss
    sample_count += overflow_buffers(tap)
    assert psutil.Process(tap.process.pid).memory_info().rss - rss_before < 1_000_000
    time.sleep(0.6)
    sequence_numbers = []
    while receiver.poll(300):
        sequence_numbers += [message["seq"]] if "seq" in (message := msgpack.unpackb(receiver.recv())) else []
    assert sequence_numbers == sorted(set(sequence_numbers))
    tap.send_sample(0, head=HEAD_POSE)
    assert receive_message(receiver, "sample")["seq"] == sample_count
    sent, dropped = map(int, re.search(r"sent (\d+) samples and dropped (\d+)", tap.finish_stream()).groups())
    assert (sent, dropped) == (len(sequence_numbers) + 1, sample_count - len(sequence_numbers))
    assert dropped > sample_count / 2


def test_worker_exits_while_daemon_is_stalled(connect_tap):
    tap = connect_tap()
    overflow_buffers(tap)
    assert "dropped" in tap.finish_stream()
