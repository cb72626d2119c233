"""The fixes that `wearer doctor` suggests for the ALVR tap."""

from wearer.common.addresses import DEFAULT_ADDRESS
from wearer.sources.diagnostics import SourceDiagnostics

_CHECK_GROUPS = "and check that WEARER_TAP is `on` or lists"

REJECTED_MESSAGES_FIX = "If the tap sent them, repeat `wearer hook install` and rebuild ALVR."
DIAGNOSTICS = SourceDiagnostics(
    silent_stream_fix="Wake the headset, and check that ALVR shows it as streaming.",
    upstream_gaps_fix="Move closer to the Wi-Fi access point, lower ALVR's bitrate, or use a USB cable.",
    absent_body_fix=f"Wake the headset, {_CHECK_GROUPS} body.",
    absent_sensor_fix="Enable {sensor} tracking in the headset, allow ALVR to use it, " + _CHECK_GROUPS + " {group}.",
    absent_eyes_and_face_fix="ALVR's face tracking is off by default, which also disables gaze. On a Quest Pro, enable "
    f"Settings > Headset > Face tracking in ALVR, reconnect, accept the headset's prompts, {_CHECK_GROUPS} them.",
)


def format_no_stream_fix(listen_address: str) -> str:
    """Return the steps that make the tap send to a daemon at `listen_address`."""
    address = "" if listen_address == DEFAULT_ADDRESS else f" and WEARER_TAP_ADDRESS={listen_address}"
    return (
        f"Start SteamVR with WEARER_TAP=on{address}, and connect the headset. If ALVR's log then has no line "
        'with "Wearer tap", ALVR was built without the tap: run `wearer hook install PATH` and rebuild it.'
    )
