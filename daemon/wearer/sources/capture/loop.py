"""Waits for a runtime, polls it while it runs, and repeats."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field

import numpy as np

from wearer.common.progress import MessageCallback
from wearer.config.settings import Settings
from wearer.protocol.wire import StreamDescription
from wearer.sources.capture.runtime import Runtime, RuntimeUnavailableError
from wearer.sources.capture.stream import StreamWriter
from wearer.sources.capture.vrcft import VrcftReceiver
from wearer.system import runtimes
from wearer_models.core.samples import HEADSET_OFF
lazy from wearer.sources.capture.openvr_runtime import connect_runtime as connect_openvr
lazy from wearer.sources.capture.openxr_runtime import connect_runtime as connect_openxr

RATE_HZ = 72
_BATCH_ROW_COUNT = 12
_IDLE_POLL_INTERVAL_S = 0.25
_RETRY_INTERVAL_S = 2.0


@dataclass
class CaptureLoop:
    """Publishes samples to `address`, and shows the texts that another thread appends to `notices`."""

    address: str
    settings: Settings
    warn: MessageCallback
    report_progress: MessageCallback
    notices: deque[str] = field(default_factory=deque)

    def run_until(self, stop: threading.Event) -> None:
        """Capture until `stop` is set."""
        api_names = (
            ("openvr", "openxr") if self.settings.capture_runtime == "auto" else (self.settings.capture_runtime,)
        )
        reported_causes: list[str] = []
        while not stop.is_set():
            causes = []
            for api_name in api_names:
                try:
                    with self._connect_runtime(api_name) as runtime:
                        self._poll_runtime(runtime, stop)
                    return
                except RuntimeUnavailableError as error:
                    causes.append(str(error))
            if causes != reported_causes:
                reported_causes = causes
                self.warn(f"Waiting for a VR runtime: {'; '.join(causes)}")
            stop.wait(_RETRY_INTERVAL_S)

    def _connect_runtime(self, api_name: str) -> AbstractContextManager[Runtime]:
        """Load a binding only if its runtime is installed, and never connect in a way that starts the runtime."""
        if api_name == "openvr":
            if not runtimes.is_steamvr_installed():
                raise RuntimeUnavailableError("SteamVR is not installed")
            return connect_openvr(self.warn)
        name = runtimes.find_openxr_runtime()
        # An OpenXR session would start SteamVR, and replace the game as its scene application.
        if name in (None, runtimes.STEAMVR):
            raise RuntimeUnavailableError("neither Monado nor WiVRn is the active OpenXR runtime")
        if name == runtimes.MONADO and runtimes.is_monado_awaiting_activation():
            raise RuntimeUnavailableError(f"{name} is not running")
        try:
            return connect_openxr(name, self.settings.capture_groups)
        except (ImportError, AttributeError) as error:  # PyOpenGL raises either if libGL is absent.
            raise RuntimeUnavailableError(f"pyopenxr cannot be loaded, and needs libGL: {error}") from None

    def _poll_runtime(self, runtime: Runtime, stop: threading.Event) -> None:
        self.notices.clear()
        with ExitStack() as stack:
            writer = StreamWriter(self.address, self.settings, self.warn, self.report_progress)
            stack.callback(writer.end_stream)
            sensors: list[Runtime | VrcftReceiver] = [runtime]
            if self.settings.capture_vrcft and runtime.source == "openvr":
                sensors.append(stack.enter_context(closing(VrcftReceiver(self.warn))))
            status = runtime.poll_status()
            self.report_progress(f"Connected to {' '.join(filter(None, (runtime.source, runtime.source_version)))}")
            while not stop.is_set():
                if not status.is_worn:
                    writer.end_stream(HEADSET_OFF)
                    self.notices.clear()
                    stop.wait(_IDLE_POLL_INTERVAL_S)
                    status = runtime.poll_status()
                    continue
                times_s, pc_times_ns = zip(*(_poll_sensors(sensors) for _ in range(_BATCH_ROW_COUNT)), strict=True)
                values = sensors[0].take_values()
                for sensor in sensors[1:]:
                    np.fmax(values, sensor.take_values(), out=values)  # The sensors have disjoint columns.
                status = runtime.poll_status()
                if status.was_recentered:  # The batch may have poses from before and after, so it is discarded.
                    writer.mark_recenter()
                else:
                    description = StreamDescription(runtime.source, runtime.source_version, app=status.app)
                    writer.write_readings(description, np.array(times_s), pc_times_ns, values)
                while self.notices:
                    runtime.show_notice(self.notices.popleft())


def _poll_sensors(sensors: Sequence[Runtime | VrcftReceiver]) -> tuple[float, int]:
    """Poll at the next multiple of the sample period. Return the monotonic time in s, and the PC's time in ns."""
    time.sleep(-time.monotonic() % (1 / RATE_HZ))
    timestamps = time.monotonic(), time.time_ns()
    for sensor in sensors:
        sensor.poll_sensors()
    return timestamps
