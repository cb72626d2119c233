import socket

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from harness import simulate_samples, wait_until
from wearer import Wearer
from wearer.config.settings import Settings
from wearer.protocol.wire import StreamDescription
from wearer.sources.capture.openvr_runtime import _convert_to_quaternions
from wearer.sources.capture.stream import HeadMonitor, StreamWriter
from wearer.sources.capture.vrcft import VrcftReceiver
from wearer_models.core.channels import COLUMN_INDEX, PARTS

EYES = np.arange(8, dtype="<f4")
WEIGHTS = np.linspace(0, 1, 70, dtype="<f4")


def test_matrices_convert_to_the_same_rotations():
    rotations = Rotation.concatenate([Rotation.random(500, rng=0), Rotation.from_quat(np.eye(4))])
    quaternions = _convert_to_quaternions(rotations.as_matrix().astype(np.float32))
    assert np.abs(np.vecdot(quaternions, rotations.as_quat())) == pytest.approx(1, abs=1e-6)


def test_turn_in_place_is_a_jump_but_motion_after_a_stall_is_not():
    samples, head = simulate_samples(0, 10), PARTS["head"].columns
    samples.values[100:170, head] = samples.values[99, head]
    rotations = samples.values[500:, head][:, 3:]
    rotations[:] = (Rotation.from_euler("y", 40, degrees=True) * Rotation.from_quat(rotations)).as_quat()
    assert HeadMonitor().find_jumps(samples.time, samples.values) == [500]


def test_omitted_groups_are_not_sent_and_a_motionless_headset_ends_the_stream(daemon, home):
    process, samples, warnings = daemon(), simulate_samples(0, 7), []
    samples.values[72:] = samples.values[72]
    writer = StreamWriter(process.address, Settings(capture_groups=["body", "face"]), warnings.append, print)
    for batch in (samples[row : row + 12] for row in range(0, len(samples), 12)):
        writer.write_readings(StreamDescription("openxr"), batch.time, [1] * len(batch), batch.values)
    process.wait_for_event("stream_end")
    process.stop()
    archived = Wearer(home).read(Wearer(home).recordings()[0].id)
    assert {part.group for part in PARTS.values() if not np.isnan(archived.values[:, part.columns]).all()} == {
        "body",
        "face",
    }
    assert np.nanmax(archived.values[:, COLUMN_INDEX["face_eyes_look_left_l"]]) == 0
    assert list(archived.markers.values()) == ["headset_off"]


@pytest.fixture
def udp_socket():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket


@pytest.mark.parametrize(
    ("datagram", "expected_values"),
    [
        (b"EyesQuat" + EYES.tobytes() + b"Face2Fb\0" + WEIGHTS.tobytes(), [*EYES, *WEIGHTS]),
        (b"CombQuat" + EYES[:4].tobytes() + b"FacePico" + WEIGHTS[:52].tobytes(), [*EYES[:4], *EYES[:4]]),
        (b"EyesQuat" + EYES.tobytes() + b"Face2Fb\0" + WEIGHTS[:63].tobytes(), [*EYES]),
    ],
    ids=["meta", "pico", "truncated"],
)
def test_vrcft_fields_reach_their_columns_and_expire(udp_socket, datagram, expected_values):
    address = udp_socket.getsockname()
    udp_socket.close()
    receiver = VrcftReceiver(pytest.fail, address[1])

    def poll_tracked_values():
        receiver.poll_sensors()
        values = receiver.take_values()
        return values[~np.isnan(values)].tolist()

    assert poll_tracked_values() == []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(datagram, address)
    assert wait_until(poll_tracked_values) == expected_values
    wait_until(lambda: not poll_tracked_values())
    receiver.close()


def test_vrcft_port_in_use_is_reported_once(udp_socket):
    warnings = []
    receiver = VrcftReceiver(warnings.append, udp_socket.getsockname()[1])
    receiver.poll_sensors()
    receiver.poll_sensors()
    assert np.isnan(receiver.take_values()).all()
    assert ["VRCFaceTracking uses the same port" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(("groups", "expected_text"), [("body,feet", "feet"), (",", "no sensor group")])
def test_invalid_groups_are_rejected(cli, groups, expected_text):
    result = cli("capture", "--groups", groups, check=False)
    assert result.returncode == 1
    assert expected_text in result.stderr
