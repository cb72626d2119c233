"""What `wearer doctor` reports about VR runtimes, and the fixes that it suggests for `wearer capture`."""

from collections.abc import Collection
from typing import NamedTuple

import psutil

from wearer.sources.diagnostics import SourceDiagnostics
from wearer.system import runtimes
from wearer.system.runtimes import META_LINK, MONADO, STEAMVR, VIRTUAL_DESKTOP, WIVRN

_CHECK_GROUPS = "and check that `--groups` or the setting `capture_groups` lists"
_SUPPORTED_RUNTIMES = (STEAMVR, WIVRN, MONADO)

OPENVR_DIAGNOSTICS = SourceDiagnostics(
    silent_stream_fix="Wake the headset, and check that SteamVR shows it as tracking.",
    absent_body_fix=f"Wake the headset, {_CHECK_GROUPS} body.",
    absent_sensor_fix="Enable {sensor} tracking in the headset, allow ALVR to use it, " + _CHECK_GROUPS + " {group}.",
    absent_hands_reason="because SteamVR gives capture no hand joints",
    absent_eyes_and_face_reason="because SteamVR gives capture neither; with ALVR, `--vrcft` adds them",
)
OPENXR_DIAGNOSTICS = SourceDiagnostics(
    silent_stream_fix="Wake the headset, and check that Monado or WiVRn shows it as connected.",
    absent_body_fix=OPENVR_DIAGNOSTICS.absent_body_fix,
    absent_sensor_fix="Enable {sensor} tracking in the headset and in WiVRn's app, " + _CHECK_GROUPS + " {group}.",
    absent_eyes_and_face_reason="as expected unless the headset tracks them and WiVRn's app enables them",
)


class SourceInventory(NamedTuple):
    """The names of the VR programs on this PC."""

    installed: Collection[str]
    running: Collection[str]
    is_capture_running: bool

    def format_summary(self) -> str:
        running = [*self.running, *["wearer capture"] * self.is_capture_running]
        return f"installed: {', '.join(self.installed) or 'no runtime found'}; running: {', '.join(running) or 'none'}"

    def format_no_stream_fix(self, listen_address: str) -> str:
        """Return the steps that make `wearer capture` send to a daemon at `listen_address`."""
        steps = []
        if running := next((name for name in _SUPPORTED_RUNTIMES if name in self.running), None):
            if running not in self.installed:
                steps.append(f"{running} is running, but is not this account's active runtime: see docs/capture.md.")
        elif bypassing := next((name for name in (META_LINK, VIRTUAL_DESKTOP) if name in self.running), None):
            steps.append(f"{bypassing} can bypass SteamVR, where Wearer reads: start the game through SteamVR.")
        else:
            names = [name for name in _SUPPORTED_RUNTIMES if name in self.installed]
            steps.append(f"Start {' or '.join(names)}." if names else "Install and start SteamVR, WiVRn or Monado.")
        if self.is_capture_running:
            steps.append(
                f"Put the headset on. Capture's messages say what it waits for; it must send to {listen_address}."
            )
        else:
            steps.append("Run `wearer capture`, or start the daemon with `wearer run --capture`.")
        return " ".join(steps)


def detect_sources() -> SourceInventory:
    installed = filter(None, (STEAMVR if runtimes.is_steamvr_installed() else None, runtimes.find_openxr_runtime()))
    command_lines = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    is_capture_running = any(
        "capture" in arguments[1:]
        and arguments[arguments.index("capture", 1) - 1].removesuffix(".exe").endswith("wearer")
        for arguments in command_lines
    )
    return SourceInventory(sorted(set(installed)), sorted(runtimes.find_running_programs()), is_capture_running)
