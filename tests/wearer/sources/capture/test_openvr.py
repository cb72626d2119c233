"""`wearer capture` through the real OpenVR loader, against a stand-in for SteamVR."""

import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from harness import wait_until
from vr_runtimes import TRACK_RATE_HZ, interpolate_track
from wearer import Wearer
from wearer.protocol import client
from wearer_models.core.channels import PARTS

QUIT_EVENT, STANDING_RESET_EVENT = 700, 808
BACKGROUND_APPLICATION, STANDING_UNIVERSE = 3, 1
IDLE, IN_USE = 0, 1
# The head looks left, the left controller is upside down, and the right one points up.
POSES = np.array(
    [[0.1, 1.7, -0.2, 0, 0.5**0.5, 0, 0.5**0.5], [-0.3, 1.1, -0.4, 0, 0, 1, 0], [0.3, 1.2, -0.5, 0.6, 0, 0, 0.8]]
)
VELOCITY = [1, 2, 3, 4, 5, 6]


def create_track(poses):
    """Return three minutes of `poses`, with a drift of 0.1 mm in all so that the headset is not idle."""
    return poses + np.linspace(0, 1e-4, 180 * TRACK_RATE_HZ)[:, None, None] * [1, 0, 0, 0, 0, 0, 0]


def wait_for_samples(home):
    """Wait until the daemon has received at least two more batches."""

    def get_sample_count():
        return sum(stream.sample_count for stream in client.get_status(home).streams)

    expected_count = get_sample_count() + 36
    wait_until(lambda: get_sample_count() >= expected_count)


def test_poses_app_change_recenter_standby_quit_and_restart(steamvr, daemon, capture, home, tmp_path):
    wearer, state, daemon_process = Wearer(home), steamvr.state, daemon("--timeout", 60)
    process = capture(steamvr.environment)
    process.wait_for_message("SteamVR is not running")
    steamvr.play_track(create_track(POSES), VELOCITY)
    steamvr.set_app("Archery é")
    state["is_running"] = True
    stream_id = daemon_process.wait_for_event("stream_start", source="openvr", source_version="stand-in")["stream"]
    first_id = daemon_process.wait_for_event("recording_start", app="Archery é")["recording"]
    assert (state["application_type"], state["universe"]) == (BACKGROUND_APPLICATION, STANDING_UNIVERSE)
    assert state["prediction_s"] == 0
    wait_until(lambda: b"is recording" in state["notice"])

    steamvr.set_app("Golf")
    second_id = daemon_process.wait_for_event("recording_start", stream=stream_id, app="Golf")["recording"]
    steamvr.send_event(STANDING_RESET_EVENT)
    wait_for_samples(wearer.home)
    moved_poses = POSES + np.array([20, 0, 0, 0, 0, 0, 0])  # A recenter without an event.
    moved_poses[1] = np.nan
    steamvr.play_track(create_track(moved_poses))
    wait_for_samples(wearer.home)
    state["activity_level"] = IDLE
    assert daemon_process.wait_for_event("stream_end", stream=stream_id)["dropped"] == 0

    state["activity_level"] = IN_USE
    stream_id = daemon_process.wait_for_event("stream_start")["stream"]
    state["is_running"] = False
    steamvr.send_event(QUIT_EVENT)
    daemon_process.wait_for_event("stream_end", stream=stream_id)
    wait_until(lambda: state["client_count"] == 0)

    with subprocess.Popen([shutil.copy(shutil.which("cat"), tmp_path / "vrserver")], stdin=subprocess.PIPE):
        state["is_running"] = True
        stream_id = daemon_process.wait_for_event("stream_start")["stream"]
    daemon_process.wait_for_event("stream_end", stream=stream_id)  # The server exited without an event.
    daemon_process.wait_for_event("stream_start")
    process.terminate()
    assert (process.wait(), state["client_count"], daemon_process.stop()) == (0, 0, 0)

    values = wearer.read(first_id).values[0]
    for device, expected_pose in zip(("head", "left", "right"), POSES, strict=True):
        assert values[PARTS[device].columns] == pytest.approx(expected_pose, abs=2e-4)
        assert values[PARTS[f"{device}_velocity"].columns].tolist() == VELOCITY
    samples = wearer.read(second_id)
    assert list(samples.markers.values()) == ["recenter", "recenter", "headset_off"]
    jump_row = list(samples.markers)[1]
    assert samples.values[jump_row - 1 : jump_row + 1, 0] == pytest.approx([0.1, 20.1], abs=1e-3)
    assert np.isnan(samples.values[jump_row, PARTS["left"].columns]).all()


def test_person_enrolled_through_another_source_is_never_misnamed(household, steamvr, daemon):
    """SteamVR has its own origin, and controller poses that are offset from OpenXR's grip poses."""
    _, name, samples = household
    track = interpolate_track(samples)
    controllers = Rotation.from_quat(track[:, 1:, 3:])
    track[:, 1:, :3] += controllers.apply([0, 0, -0.11])
    track[:, 1:, 3:] = (controllers * Rotation.from_euler("x", -20, degrees=True)).as_quat()
    yaw = Rotation.from_euler("y", 70, degrees=True)
    track[..., :3] = yaw.apply(track[..., :3]) + np.array([0.8, 0, -0.5])
    track[..., 3:] = (yaw * Rotation.from_quat(track[..., 3:])).as_quat()
    steamvr.state["is_running"] = True
    process = daemon("--capture", env=steamvr.environment)
    wait_until(lambda: steamvr.state["client_count"])
    steamvr.play_track(track)
    end_s = time.monotonic() + len(track) / TRACK_RATE_HZ
    wait_until(lambda: b"identified you" in steamvr.state["notice"] or time.monotonic() > end_s, timeout_s=180)
    process.stop(signal.SIGKILL)
    wait_until(lambda: steamvr.state["client_count"] == 0)  # Capture does not outlive its supervisor.
    votes = process.get_events("vote")
    if named_users := {vote["user"] for vote in votes} - {None}:
        assert named_users == {name}
        assert name.encode() in steamvr.state["notice"]
    else:
        assert votes[-1]["state"] == "listening"
        assert votes[-1]["reason"]
