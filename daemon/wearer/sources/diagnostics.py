"""The fixes that `wearer doctor` suggests for problems whose remedy depends on the source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceDiagnostics:
    """One source's fix for each problem. The defaults apply to any publisher."""

    silent_stream_fix: str = "Wake the headset, and check that the source is still running."
    upstream_gaps_fix: str = "Move closer to the Wi-Fi access point, lower the bitrate, or use a USB cable."
    absent_body_fix: str = "Wake the headset, and check that the source sends body."
    absent_sensor_fix: str = "Enable {sensor} tracking in the headset's settings, and check that the source sends it."
    """A template for eyes or face alone. `{group}` is `eyes` or `face`, and `{sensor}` is `eye` or `face`."""
    absent_eyes_and_face_fix: str = "If the headset has eye and face tracking, enable them in it and in the source."
    absent_hands_reason: str = "as expected while controllers are held"
    absent_eyes_and_face_reason: str | None = None
    """Why it is normal for this source to send neither. If None, their absence is a warning."""
