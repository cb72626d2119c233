"""`wearer capture` against a real, headless Monado."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

from vr_runtimes import interpolate_track
from wearer_models.core.channels import DEVICES, HANDS, PARTS
from wearer_models.core.samples import create_untracked_values


def get_named_users(events):
    return {event["user"] for event in events if event["event"] == "vote"} - {None}


def test_recording_is_identified_as_offline_and_killing_monado_is_survived(household, monado, daemon, capture):
    wearer, name, samples = household
    assert get_named_users(wearer.model().identify(samples)) == {name}
    track, daemon_process = interpolate_track(samples), daemon()
    process = capture(monado.environment, launcher=monado.launcher)
    process.wait_for_message("Monado is not running")

    monado.start()
    stream_id = daemon_process.wait_for_event("stream_start", source="openxr", source_version="Monado")["stream"]
    thread_ids = [int(path.name) for path in Path(f"/proc/{monado.process.pid}/task").iterdir()]
    assert not {os.sched_getscheduler(thread_id) for thread_id in thread_ids} & {os.SCHED_FIFO, os.SCHED_RR}
    stop = threading.Event()
    player = threading.Thread(target=monado.play_track, args=(track, stop))
    player.start()
    try:
        daemon_process.wait_for_event("vote", timeout_s=180, user=name)
    finally:
        stop.set()
        player.join()

    monado.kill()
    daemon_process.wait_for_event("stream_end", stream=stream_id)
    monado.start()
    assert daemon_process.wait_for_event("stream_start")["stream"] != stream_id
    process.terminate()
    assert process.wait() == 0
    assert "ERROR" not in process.log_path.read_text()
    assert daemon_process.stop() == 0
    assert get_named_users(daemon_process.events) == {name}

    recording = next(recording for recording in wearer.recordings() if recording.details.source == "openxr")
    values = wearer.read(recording.id).values[::10]
    for index, device in enumerate(DEVICES):
        errors = np.fmin.reduce(np.abs(values[:, None, PARTS[device].columns] - track[:, index]).max(axis=-1), axis=-1)
        assert np.nanmedian(errors) < 1e-4, device
    for hand, controller in zip(HANDS, DEVICES[1:], strict=True):  # Monado synthesizes joints around a controller.
        joints = values[:, PARTS[hand].columns].reshape(len(values), -1, 7)
        assert (
            np.nanmedian(np.linalg.norm(joints[:, 0, :3] - values[:, PARTS[controller].columns][:, :3], axis=-1)) < 0.2
        )
        assert abs(np.nanmedian(np.linalg.norm(joints[..., 3:], axis=-1)) - 1) < 1e-3


def test_steamvr_is_never_loaded_through_openxr(capture, tmp_path):
    (tmp_path / "steamxr.json").write_text('{"runtime": {"library_path": "bin/linux64/vrclient.so"}}')
    process = capture({"XR_RUNTIME_JSON": str(tmp_path / "steamxr.json")}, "--runtime", "openxr", "--supervised")
    process.wait_for_message("neither Monado nor WiVRn")
    process.stdin.close()
    assert process.wait() == 0


def test_gaze_and_face_are_decoded(monkeypatch):
    """Monado's remote driver has neither, so callbacks stand in for the runtime's functions."""
    try:
        import xr

        from wearer.sources.capture.openxr_sensors import FaceSensor, GazeSensor
    except ImportError, AttributeError:
        pytest.skip("pyopenxr needs libGL")

    def locate_gaze(_space, _base_space, time_ns, location):
        location[0].pose.orientation = xr.Quaternionf(0, 0.6, 0, 0.8)
        location[0].location_flags = 0b1111 if time_ns == 1 else 0b0011
        return 0

    def get_weights(_tracker, expression_info, expression):
        for index in range(expression[0].weight_count):
            expression[0]._weights[index] = index
        expression[0].is_valid = expression_info[0].time == 1
        return 0

    functions = {
        "xrLocateSpace": xr.PFN_xrLocateSpace(locate_gaze),
        "xrGetFaceExpressionWeights2FB": xr.PFN_xrGetFaceExpressionWeights2FB(get_weights),
    }
    monkeypatch.setattr(xr, "get_instance_proc_addr", lambda _, name: functions[name])
    monkeypatch.setattr(xr, "create_face_tracker2_fb", lambda *_: xr.FaceTracker2FB())
    values = create_untracked_values(2)
    for sensor in (GazeSensor(xr.Space(), xr.Space()), FaceSensor(xr.Session())):
        sensor.poll_reading(1)
        sensor.poll_reading(2)
        sensor.write_readings(values)
    assert values[0, ~np.isnan(values[0])] == pytest.approx([0, 0.6, 0, 0.8] * 2 + [*range(70)])
    assert np.isnan(values[1]).all()
