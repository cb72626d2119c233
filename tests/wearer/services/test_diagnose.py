import json
import shutil
import subprocess
import sys
from copy import replace

import numpy as np
import pytest

from harness import WEARER_COMMAND, RawPublisher, parse_json_lines, wait_until
from wearer.common.home import Home
from wearer.protocol import client
from wearer.protocol.events import VoteEvent
from wearer.protocol.status import ModelStatus, StreamStatus
from wearer.services.diagnose import check_sources, check_stream, run_diagnostics
from wearer.sources.capture.diagnostics import SourceInventory, detect_sources
from wearer_models.core.channels import PARTS, SENSOR_GROUPS
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate


def get_problems(findings):
    findings = [finding for finding in findings if finding.level != "ok"]
    assert all(finding.fix for finding in findings)
    return {finding.component: f"{finding.level}: {finding.message}. {finding.fix}" for finding in findings}


def test_empty_home_reports_missing_daemon_and_model(cli, tmp_path):
    result = cli("doctor", check=False, env={"XDG_CONFIG_HOME": str(tmp_path)})
    assert result.returncode == 1
    assert "`wearer run --capture`" in result.stdout
    assert "`wearer enroll NAME`" in result.stdout
    assert "daemon, model" in result.stderr


@pytest.mark.parametrize(
    ("setting", "component", "expected_text"),
    [("min_free_mb = 1e11", "disk", "wearer delete"), ("lisen = 1", "settings", "did you mean listen?")],
)
def test_settings_and_disk_are_checked_without_daemon(home, setting, component, expected_text):
    Home().settings.write_text(setting)
    problems = get_problems(run_diagnostics(Home()))[component]
    assert problems.startswith("broken")
    assert expected_text in problems


def test_missing_stream_and_pause_are_reported(daemon, cli):
    daemon()
    assert "no stream is active" in get_problems(run_diagnostics(Home()))["samples"]
    cli("pause")
    assert "wearer resume" in get_problems(run_diagnostics(Home()))["daemon"]


def test_faults_are_reported_per_stream(daemon):
    process = daemon("--timeout", 60)
    for name, groups in (("face-off", ("eyes", "face")), ("frozen", ("eyes",)), ("lossy", ())):
        samples = concatenate_samples(simulate(0, 3, 90))
        for part in PARTS.values():
            if part.group in groups:
                samples.values[:, part.columns] = 0.5 if name == "frozen" else np.nan
        with RawPublisher(process.address, name) as publisher:
            publisher.send_message("start", source="alvr")
            publisher.send_samples(samples[:10])
            publisher.seq += 30 * (name == "lossy")
            publisher.send_samples(samples[10:])
    wait_until(lambda: [stream.duration_s > 2 for stream in client.get_status(Home()).streams] == [True] * 3)
    findings = [finding for finding in run_diagnostics(Home()) if finding.component != "samples"]
    problems = {
        name: get_problems(f for f in findings if f.stream_id == name) for name in ("face-off", "frozen", "lossy")
    }
    assert {name: list(components) for name, components in problems.items()} == {
        "face-off": ["eyes, face"],
        "frozen": ["eyes"],
        "lossy": ["drops"],
    }
    assert "ALVR's face tracking is off" in problems["face-off"]["eyes, face"]
    assert "frozen" in problems["frozen"]["eyes"]
    assert problems["lossy"]["drops"].startswith("warning: 30 of ")


def test_healthy_system_reports_no_problem(trained, daemon, cli, tmp_path):
    trained.home.settings.write_text("min_free_mb = 1")
    process = daemon()
    cli("simulate", tmp_path / "anna.parquet", "--seconds", 60, "--rate", 90)
    with subprocess.Popen([*WEARER_COMMAND, "replay", tmp_path / "anna.parquet"]) as replay_process:
        try:
            process.wait_for_event("vote")
            findings = parse_json_lines(cli("doctor", "--json").stdout)
        finally:
            replay_process.kill()
    assert [finding for finding in findings if finding["level"] != "ok" and finding["link"] != "disk"] == []
    assert {tuple(finding) for finding in findings} == {("link", "level", "message", "fix", "stream")}
    assert {finding["link"] for finding in findings} == {"daemon", "samples", "drops", *SENSOR_GROUPS, "model", "disk"}


HEALTHY_STREAM = StreamStatus(
    stream_id="s",
    source="alvr",
    source_version="20.14.1",
    recording_id=None,
    app=None,
    duration_s=10,
    silent_s=0,
    sample_count=1000,
    dropped_count=5,
    upstream_gap_count=5,
    rates_hz={"body": 270, "eyes": 270, "hands": 0, "face": 270},
    frozen_groups=[],
    block=None,
    vote=None,
)
MODEL = ModelStatus(id="m", recipe="default", people=[], sources={"alvr": ["20.14.1"]})


@pytest.mark.parametrize(
    ("changes", "expected_components"),
    [
        ({}, []),
        ({"silent_s": 3}, ["samples"]),
        ({"upstream_gap_count": 50}, ["network"]),
        ({"source_version": "21.0.0"}, ["version"]),
        ({"source": "replay", "source_version": None}, []),
        ({"rates_hz": {"body": 270, "eyes": 270, "hands": 9, "face": 0}}, ["face"]),
        ({"rates_hz": {"body": 0, "eyes": 9, "hands": 0, "face": 270}}, ["body", "eyes"]),
    ],
)
def test_each_fault_produces_one_finding(changes, expected_components):
    assert list(get_problems(check_stream(replace(HEALTHY_STREAM, **changes), MODEL))) == expected_components


@pytest.mark.parametrize("source", ["alvr", "replay", "example", None])
@pytest.mark.parametrize(("face_rate_hz", "component"), [(0, "eyes, face"), (90, "eyes")])
def test_only_alvr_streams_get_alvr_fixes(source, face_rate_hz, component):
    rates_hz = {"body": 0, "eyes": 0, "hands": 0, "face": face_rate_hz}
    stream = replace(HEALTHY_STREAM, source=source, silent_s=3, upstream_gap_count=50, rates_hz=rates_hz)
    problems = get_problems(check_stream(stream, None))
    assert list(problems) == ["samples", "network", "body", component]
    assert {"ALVR" in text or "WEARER_TAP" in text for text in problems.values()} == {source == "alvr"}


@pytest.mark.parametrize("source", ["openvr", "openxr"])
def test_body_alone_is_healthy_from_capture_and_abstention_has_a_remedy(source):
    rates_hz = {"body": 72, "eyes": 0, "hands": 0, "face": 0}
    vote = VoteEvent("s", 1.0, None, None, 0.0, "listening", {}, reason="unfamiliar_activity")
    problems = get_problems(check_stream(replace(HEALTHY_STREAM, source=source, rates_hz=rates_hz, vote=vote), None))
    assert list(problems) == ["answer"]
    assert "unfamiliar_activity" in problems["answer"]
    assert "`wearer enroll NAME` in this game" in problems["answer"]


@pytest.mark.parametrize(
    ("inventory", "expected_text"),
    [
        (SourceInventory([], [], False), "Install and start SteamVR"),
        (SourceInventory(["SteamVR"], [], False), "Start SteamVR. Run `wearer capture`"),
        (SourceInventory(["WiVRn"], ["WiVRn"], True), "must send to tcp://127.0.0.1:1"),
        (SourceInventory(["SteamVR"], ["Monado"], True), "not this account's active runtime"),
        (SourceInventory(["SteamVR"], ["Virtual Desktop"], True), "start the game through SteamVR"),
        (SourceInventory(["SteamVR"], ["ALVR", "SteamVR"], False), "WEARER_TAP_ADDRESS=tcp://127.0.0.1:1"),
    ],
)
def test_no_stream_fix_depends_on_installed_and_running_programs(inventory, expected_text):
    assert expected_text in get_problems(check_sources(inventory, "tcp://127.0.0.1:1"))["samples"]


@pytest.mark.skipif(sys.platform != "linux", reason="OpenXR runtimes are detected only on Linux")
@pytest.mark.parametrize(
    ("openvr_runtime", "expected_names"), [("SteamVR", ["SteamVR", "WiVRn"]), ("xrizer", ["WiVRn"])]
)
def test_runtimes_are_detected_from_their_registrations(tmp_path, monkeypatch, openvr_runtime, expected_names):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in ("VR_OVERRIDE", "XR_RUNTIME_JSON"):
        monkeypatch.delenv(name, raising=False)
    for name in ("openvr", "openxr/1", openvr_runtime):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "openvr/openvrpaths.vrpath").write_text(json.dumps({"runtime": [str(tmp_path / openvr_runtime)]}))
    (tmp_path / "openxr/1/active_runtime.json").write_text('{"runtime": {"library_path": "../libopenxr_wivrn.so"}}')
    with subprocess.Popen([shutil.copy(shutil.which("cat"), tmp_path / "wivrn-server")], stdin=subprocess.PIPE):
        inventory = detect_sources()
    assert inventory.installed == expected_names
    assert "WiVRn" in inventory.running
