"""Converts a runtime's readings to wire streams: one for each period in which the headset is worn."""

import math
import secrets
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from wearer.common.progress import MessageCallback
from wearer.config.settings import Settings
from wearer.protocol.publisher import Publisher
from wearer.protocol.wire import StreamDescription
from wearer_models.core.arrays import Float32Array, Float64Array
from wearer_models.core.channels import CHANNELS, PARTS
from wearer_models.core.samples import HEADSET_OFF, RECENTER, Samples

IDLE_TIMEOUT_S = 4.0
"""A headset whose pose is absent or constant for this long is not worn. It is below the daemon's default timeout."""

# No head moves farther than the jump plus the speed times the interval. Steam Link recenters without an event.
_MAX_JUMP_M, _MAX_SPEED_M_S = 0.15, 4.0
_MAX_JUMP_RAD, _MAX_SPEED_RAD_S = 0.3, 12.0
_GAZE_WEIGHT_COLUMNS = [index for index, name in enumerate(CHANNELS) if name.startswith("face_eyes_look_")]


class HeadMonitor:
    """Detects discontinuities and the absence of motion in the head's poses."""

    def __init__(self) -> None:
        self.last_change_s = -math.inf
        self._pose: list[float] | None = None

    def find_jumps(self, times_s: Float64Array, values: Float32Array) -> list[int]:
        """Return the indices of the rows whose head pose cannot follow the previous one."""
        rows = []
        poses = values[:, PARTS["head"].columns].tolist()
        for row, (time_s, pose) in enumerate(zip(times_s.tolist(), poses, strict=True)):
            if pose == self._pose or not math.isfinite(sum(pose)):
                continue
            if self._pose:
                interval_s = time_s - self.last_change_s
                angle_rad = 2 * math.acos(min(abs(math.sumprod(pose[3:], self._pose[3:])), 1.0))
                if (
                    math.dist(pose[:3], self._pose[:3]) > _MAX_JUMP_M + _MAX_SPEED_M_S * interval_s
                    or angle_rad > _MAX_JUMP_RAD + _MAX_SPEED_RAD_S * interval_s
                ):
                    rows.append(row)
            self._pose, self.last_change_s = pose, time_s
        return rows


class StreamWriter:
    """Sends the `settings.capture_groups` of one runtime connection to `address`, without blocking."""

    def __init__(
        self, address: str, settings: Settings, warn: MessageCallback, report_progress: MessageCallback
    ) -> None:
        self._address, self._warn, self._report_progress = address, warn, report_progress
        self._groups, self._allowed_accounts = settings.capture_groups, settings.allowed_accounts
        self._head = HeadMonitor()
        self._publisher: Publisher | None = None
        self._publisher_context = ExitStack()
        self._is_dropping = False

    def write_readings(
        self, description: StreamDescription, times_s: Float64Array, pc_times_ns: Sequence[int], values: Float32Array
    ) -> None:
        """Send a batch, and start a stream if none is open. Omitted groups are removed from `values` in place."""
        markers = dict.fromkeys(self._head.find_jumps(times_s, values), RECENTER)
        if times_s[-1] - self._head.last_change_s > IDLE_TIMEOUT_S:
            self.end_stream(HEADSET_OFF)
            return
        self._remove_omitted_groups(values)
        if not self._publisher:
            stream_id = f"{description.source}-{secrets.token_hex(3)}"
            publisher = Publisher(
                self._address,
                stream_id,
                description,
                blocking=False,
                allowed_accounts=self._allowed_accounts,
                warn=self._warn,
            )
            self._publisher = self._publisher_context.enter_context(publisher)
            self._publisher.wait_for_daemon(0.2)  # Otherwise the first batch is dropped during the handshake.
            self._report_progress(f"Sending the stream {stream_id} to {self._address}")
        self._publisher.set_description(description)
        previous_dropped_count = self._publisher.dropped_count
        self._publisher.send_samples(Samples(times_s, values, markers), pc_times_ns)
        is_dropping = self._publisher.dropped_count - previous_dropped_count == len(values)
        if is_dropping and not self._is_dropping:
            self._warn(f"No daemon accepts samples at {self._address}; start one with `wearer run`")
        self._is_dropping = is_dropping

    def mark_recenter(self) -> None:
        if self._publisher:
            self._publisher.send_marker(RECENTER)

    def end_stream(self, marker: str | None = None) -> None:
        """End the open stream, if any, after sending `marker`."""
        if publisher := self._publisher:
            if marker:
                publisher.send_marker(marker)
            self._publisher_context.close()
            self._publisher = None
            self._report_progress(
                f"The stream ended: {publisher.sample_count} samples, {publisher.dropped_count} dropped"
            )

    def _remove_omitted_groups(self, values: Float32Array) -> None:
        for part in PARTS.values():
            if part.group not in self._groups:
                values[:, part.columns] = np.nan
        if "eyes" not in self._groups:  # These weights reveal the gaze. A NaN stays NaN.
            values[:, _GAZE_WEIGHT_COLUMNS] *= 0
