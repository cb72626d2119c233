"""Checks each component between the headset and an identification, and suggests a fix for each problem."""

import sys
import time
from collections.abc import Iterator
from typing import Literal

import msgspec

from wearer.common.files import get_disk_space
from wearer.common.home import Home
from wearer.common.text import format_size
from wearer.config.settings import Settings, load_settings
from wearer.protocol import client
from wearer.protocol.status import DaemonStatus, ModelStatus, StreamStatus
from wearer.sources.alvr import diagnostics as alvr
from wearer.sources.capture import diagnostics as capture
from wearer.sources.diagnostics import SourceDiagnostics
from wearer.sources.versions import check_source_version
from wearer.storage.models import ModelStore
from wearer.system import runtimes, tasks, units
from wearer_models.core.decision import REMEDIES
from wearer_models.core.errors import WearerError

MAX_LOSS_RATIO = 0.01
MIN_RATE_HZ = 30
_WARM_UP_S = 2.0
_RECORDING_BYTES_PER_HOUR = 2_000_000_000

_DIAGNOSTICS_BY_SOURCE: dict[str | None, SourceDiagnostics] = {
    "alvr": alvr.DIAGNOSTICS,
    "openvr": capture.OPENVR_DIAGNOSTICS,
    "openxr": capture.OPENXR_DIAGNOSTICS,
}
_REJECTION_FIXES = {
    "other_account": "Another account connected. If that is intended, add it to the setting `allowed_accounts`.",
    "wrong_time_unit": "A publisher's `time` is not in seconds: see docs/wire.md.",
    "too_fast": "A publisher sends more samples per second of its `time` than the daemon accepts.",
}
_FROZEN_GROUP_FIXES = {
    "body": "Wake the headset, and turn on the lights if it has lost tracking.",
    "eyes": "Put the headset on, then run its eye tracking calibration.",
    "hands": "Hold your hands in view of the headset's cameras.",
    "face": "Put the headset on, and check that nothing covers its inward cameras.",
}


class Finding(msgspec.Struct, frozen=True, rename={"component": "link", "stream_id": "stream"}):
    """The result of one check. The encoded field names are the keys of `wearer doctor --json`."""

    component: str
    level: Literal["ok", "warning", "broken"]
    message: str
    fix: str | None = None
    stream_id: str | None = None


def run_diagnostics(home: Home) -> Iterator[Finding]:
    """Check the settings, the daemon, each stream, the model and the disk space of `home`."""
    settings, status = Settings(), None
    try:
        settings = load_settings(home)
    except WearerError as error:
        yield Finding("settings", "broken", str(error), "Correct that line, or delete the file to get the defaults.")
    try:
        status = _wait_for_stream_statistics(home)
    except client.NoDaemonError:
        yield Finding("daemon", "broken", f"not running on {home.root}", _format_no_daemon_fix(home))
        yield Finding("sources", "ok", capture.detect_sources().format_summary())
    except WearerError as error:
        yield Finding("daemon", "broken", str(error), "Stop that process, and start `wearer run` or the service again.")
    else:
        yield from _check_daemon(status)
        for stream in status.streams:
            for finding in check_stream(stream, status.model):
                yield msgspec.structs.replace(finding, stream_id=stream.stream_id)
    yield _check_model(ModelStore(home).get_active_id(), status)
    yield _check_disk(home, settings, status)


def _format_no_daemon_fix(home: Home) -> str:
    if sys.platform == "linux" and units.list_installed_files():
        return "Run `systemctl --user start wearer`. `journalctl --user -u wearer` shows why it stopped."
    if sys.platform == "win32" and tasks.list_installed_tasks():
        return f'Run `schtasks /Run /TN "{tasks.get_task_names()[0]}"`. {home.root / "service.log"} has errors.'
    return "Start it with `wearer run --capture`, or with `wearer run` if you use the ALVR tap."


def _wait_for_stream_statistics(home: Home) -> DaemonStatus:
    """Return the status once each stream is `_WARM_UP_S` long, as rates and freeze detection need, or on timeout."""
    deadline = time.monotonic() + _WARM_UP_S
    while True:
        status = client.get_status(home, timeout_s=5.0)
        if time.monotonic() > deadline or all(stream.duration_s >= _WARM_UP_S for stream in status.streams):
            return status
        time.sleep(0.25)


def _check_daemon(status: DaemonStatus) -> Iterator[Finding]:
    if status.paused:
        yield Finding("daemon", "broken", "paused: nothing is recorded or identified", "Run `wearer resume`.")
    else:
        yield Finding("daemon", "ok", f"listening on {status.listen}")
    if status.rejected:
        counts = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in status.rejected.items())
        fixes = dict.fromkeys(_REJECTION_FIXES.get(kind, alvr.REJECTED_MESSAGES_FIX) for kind in status.rejected)
        fix = " ".join(["The daemon's log has the causes.", *fixes])
        yield Finding("messages", "warning", f"rejected since the daemon started: {counts}", fix)
    if not status.streams:
        yield from check_sources(capture.detect_sources(), status.listen)


def check_sources(inventory: capture.SourceInventory, listen_address: str) -> Iterator[Finding]:
    """Explain how to get a stream to the daemon at `listen_address` from the programs in `inventory`."""
    yield Finding("sources", "ok", inventory.format_summary())
    fix = inventory.format_no_stream_fix(listen_address)
    if runtimes.ALVR in inventory.running or not (inventory.installed or inventory.running):
        fix += f" For the ALVR tap instead: {alvr.format_no_stream_fix(listen_address)}"
    yield Finding("samples", "broken", "no stream is active", fix)


def check_stream(stream: StreamStatus, model: ModelStatus | None) -> Iterator[Finding]:
    """Check the delivery, sensor groups, source version and vote of `stream`, with the fixes of `stream.source`."""
    diagnostics = _DIAGNOSTICS_BY_SOURCE.get(stream.source, SourceDiagnostics())
    yield from _check_delivery(stream, diagnostics)
    yield from _check_sensor_groups(stream, diagnostics)
    if model and (message := check_source_version(stream.source, stream.source_version, model.sources)):
        yield Finding("version", "warning", message, "Versions differ in what they send. Run `wearer enroll` again.")
    if stream.vote and stream.vote.reason:
        cause, _, remedy = REMEDIES[stream.vote.reason].partition("; ")
        message = f"nobody is named ({stream.vote.reason}): {cause}"
        yield Finding("answer", "warning", message, f"{remedy[:1].upper()}{remedy[1:]}.")


def _check_delivery(stream: StreamStatus, diagnostics: SourceDiagnostics) -> Iterator[Finding]:
    source = " ".join(filter(None, (stream.source, stream.source_version))) or "an unnamed source"
    if stream.silent_s >= 1:
        message = f"the stream {stream.stream_id} from {source} has been silent for {stream.silent_s:.0f} s"
        yield Finding("samples", "broken", message, diagnostics.silent_stream_fix)
    else:
        yield Finding("samples", "ok", f"the stream {stream.stream_id} is arriving from {source}")
    total_count = stream.sample_count + stream.dropped_count
    if stream.dropped_count > MAX_LOSS_RATIO * total_count:
        fix = "The daemon is not keeping up. Free some CPU, and check that its home is on a local disk."
        yield Finding("drops", "warning", f"{stream.dropped_count} of {total_count} samples were dropped", fix)
    else:
        yield Finding("drops", "ok", f"{stream.dropped_count} of {total_count} samples")
    if stream.upstream_gap_count > MAX_LOSS_RATIO * total_count:
        message = f"{stream.upstream_gap_count} gaps between the headset and {source}"
        yield Finding("network", "warning", message, diagnostics.upstream_gaps_fix)


def _check_sensor_groups(stream: StreamStatus, diagnostics: SourceDiagnostics) -> Iterator[Finding]:
    has_eyes_or_face = stream.rates_hz["eyes"] or stream.rates_hz["face"]
    for group, rate_hz in stream.rates_hz.items():
        if group in stream.frozen_groups:
            yield Finding(group, "warning", f"frozen: constant values at {rate_hz:.0f} Hz", _FROZEN_GROUP_FIXES[group])
        elif rate_hz >= MIN_RATE_HZ or (rate_hz and group == "hands"):  # Hands are tracked only without controllers.
            yield Finding(group, "ok", f"{rate_hz:.0f} Hz")
        elif rate_hz:
            fix = "Tracking is intermittent. Check the headset's fit, the lighting and the Wi-Fi."
            yield Finding(group, "warning", f"only {rate_hz:.0f} Hz", fix)
        elif group == "hands":
            yield Finding(group, "ok", f"absent, {diagnostics.absent_hands_reason}")
        elif group == "body":
            yield Finding(group, "warning", "absent", diagnostics.absent_body_fix)
        elif has_eyes_or_face:
            fix = diagnostics.absent_sensor_fix.format(group=group, sensor=group.removesuffix("s"))
            yield Finding(group, "warning", "absent", fix)
    if not has_eyes_or_face and diagnostics.absent_eyes_and_face_reason:
        yield Finding("eyes, face", "ok", f"both absent, {diagnostics.absent_eyes_and_face_reason}")
    elif not has_eyes_or_face:
        yield Finding("eyes, face", "warning", "both absent", diagnostics.absent_eyes_and_face_fix)


def _check_model(active_id: str | None, status: DaemonStatus | None) -> Finding:
    loaded = status.model if status else None
    if not active_id and not loaded:
        return Finding("model", "broken", "no model is active", "Put the headset on, and run `wearer enroll NAME`.")
    if not status:
        return Finding("model", "ok", f"{active_id} is active")
    if not loaded or loaded.id != active_id:
        fix = "The daemon's log has the cause. Run `wearer train` to create a new model."
        return Finding("model", "warning" if loaded else "broken", f"the daemon could not load {active_id}", fix)
    return Finding("model", "ok", f"{active_id} ({loaded.recipe}, people: {len(loaded.people)})")


def _check_disk(home: Home, settings: Settings, status: DaemonStatus | None) -> Finding:
    free_bytes, reserved_bytes = get_disk_space(home.root, settings.min_free_mb)
    message = f"{format_size(free_bytes)} free, and recording stops at {format_size(reserved_bytes)}"
    fix = f"Free disk space for {home.root}: `wearer recordings` lists recordings, and `wearer delete` removes them."
    if status and status.recording_problem:
        return Finding("disk", "broken", f"recording has stopped: {status.recording_problem}", fix)
    if status and status.archive_full:
        fix = "Delete recordings with `wearer delete`, or raise the setting `max_archive_gb`."
        return Finding("disk", "warning", "the archive is at its size limit, so only enrollments are recorded", fix)
    if not (status.record if status else settings.record):
        return Finding("disk", "ok", f"{format_size(free_bytes)} free; recording is disabled")
    if free_bytes < reserved_bytes + _RECORDING_BYTES_PER_HOUR:
        return Finding("disk", "broken" if free_bytes < reserved_bytes else "warning", message, fix)
    return Finding("disk", "ok", message)
