"""Reads all four sensor groups from Monado or WiVRn, through a headless OpenXR session. Linux only."""

import ctypes
import os
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path

import xr

from wearer.sources.capture.openxr_sensors import FaceSensor, HandSensor, Sensor, create_pose_sensors, load_function
from wearer.sources.capture.runtime import RuntimeStatus, RuntimeUnavailableError
from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import HANDS
from wearer_models.core.samples import create_untracked_values

_REQUIRED_EXTENSIONS = {"XR_MND_headless", "XR_KHR_convert_timespec_time"}
_PRESENCE_EXTENSION = "XR_EXT_user_presence"
_EXTENSIONS_BY_GROUP = {
    "eyes": "XR_EXT_eye_gaze_interaction",
    "hands": "XR_EXT_hand_tracking",
    "face": "XR_FB_face_tracking2",
}
_FINAL_STATES = (xr.SessionState.STOPPING, xr.SessionState.LOSS_PENDING, xr.SessionState.EXITING)


@contextmanager
def connect_runtime(name: str, groups: Collection[str]) -> Iterator[OpenXRRuntime]:
    """Connect to the active runtime, which is called `name`, and request only the sensor `groups`."""
    with _discard_native_errors(), ExitStack() as stack:
        try:
            offered = {item.extension_name.decode() for item in xr.enumerate_instance_extension_properties()}
            if missing := _REQUIRED_EXTENSIONS - offered:
                raise RuntimeUnavailableError(f"{name} lacks {' and '.join(sorted(missing))}")
            optional = {_PRESENCE_EXTENSION, *(_EXTENSIONS_BY_GROUP.get(group, "") for group in groups)}
            extensions = _REQUIRED_EXTENSIONS | optional & offered
            create_info = xr.InstanceCreateInfo(
                application_info=xr.ApplicationInfo("Wearer"), enabled_extension_names=sorted(extensions)
            )
            instance = xr.create_instance(create_info)
            stack.callback(_destroy_instance, instance)
            yield OpenXRRuntime(name, instance, extensions)
        except xr.RuntimeUnavailableError, xr.RuntimeFailureError, xr.InstanceLostError:
            raise RuntimeUnavailableError(f"{name} is not running") from None
        except xr.XrException as error:
            raise RuntimeUnavailableError(f"{name} is not usable ({type(error).__name__})") from None


def _destroy_instance(instance: xr.Instance) -> None:
    """Destroy `instance` and all of its child handles."""
    with suppress(xr.XrException):
        xr.destroy_instance(instance)


@contextmanager
def _discard_native_errors() -> Iterator[None]:
    """Hide the lines that the loader and the runtime print for each failed call. `sys.stderr` keeps working."""
    saved_stream = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    with saved_stream, Path(os.devnull).open("wb") as null_file, redirect_stderr(saved_stream):
        os.dup2(null_file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved_stream.fileno(), 2)


class OpenXRRuntime:
    """Implements `Runtime`. Its methods raise `xr.XrException`, which `connect_runtime` converts."""

    source = "openxr"

    def __init__(self, name: str, instance: xr.Instance, extensions: Collection[str]) -> None:
        self.source_version: str | None = name
        self._instance = instance
        system_id = xr.get_system(instance, xr.SystemGetInfo(xr.FormFactor.HEAD_MOUNTED_DISPLAY))
        self._session = session = xr.create_session(instance, xr.SessionCreateInfo(system_id=system_id))
        stage = xr.create_reference_space(session, xr.ReferenceSpaceCreateInfo(xr.ReferenceSpaceType.STAGE))
        action_set = xr.create_action_set(instance, xr.ActionSetCreateInfo("wearer", "Wearer"))
        has_gaze = _EXTENSIONS_BY_GROUP["eyes"] in extensions
        self._sensors: list[Sensor] = [*create_pose_sensors(session, action_set, stage, has_gaze)]
        # A runtime offers an extension even if the connected headset lacks the sensor.
        if _EXTENSIONS_BY_GROUP["hands"] in extensions:
            with suppress(xr.FeatureUnsupportedError):
                self._sensors += [HandSensor(session, stage, hand) for hand in HANDS]
        if _EXTENSIONS_BY_GROUP["face"] in extensions:
            with suppress(xr.FeatureUnsupportedError, xr.PermissionInsufficientError):
                self._sensors.append(FaceSensor(session))
        self._sync_info = xr.ActionsSyncInfo(active_action_sets=[xr.ActiveActionSet(action_set)])
        self._clock_offset_ns = _measure_clock_offset_ns(instance)
        self._is_running, self._is_user_present = False, True
        self._reading_count = 0

    def poll_status(self) -> RuntimeStatus:
        was_recentered = False
        with suppress(xr.EventUnavailable):
            while True:
                event = xr.poll_event(self._instance)
                match event.type:
                    case xr.StructureType.EVENT_DATA_SESSION_STATE_CHANGED:
                        self._handle_state(xr.EventDataSessionStateChanged.from_buffer(event).state)
                    case xr.StructureType.EVENT_DATA_INSTANCE_LOSS_PENDING:
                        raise xr.InstanceLostError
                    case xr.StructureType.EVENT_DATA_USER_PRESENCE_CHANGED_EXT:
                        presence = xr.EventDataUserPresenceChangedEXT.from_buffer(event)
                        self._is_user_present = bool(presence.is_user_present)
                    case xr.StructureType.EVENT_DATA_REFERENCE_SPACE_CHANGE_PENDING:
                        was_recentered = True
        if self._is_running:
            with suppress(xr.SessionNotFocused):
                xr.sync_actions(self._session, self._sync_info)
        return RuntimeStatus(self._is_running and self._is_user_present, was_recentered)

    def poll_sensors(self) -> None:
        time_ns = time.monotonic_ns() + self._clock_offset_ns
        for sensor in self._sensors:
            sensor.poll_reading(time_ns)
        self._reading_count += 1

    def take_values(self) -> Float32Array:
        values, self._reading_count = create_untracked_values(self._reading_count), 0
        for sensor in self._sensors:
            sensor.write_readings(values)
        return values

    def show_notice(self, text: str) -> None:
        """Do nothing, because a headless session cannot display anything."""

    def _handle_state(self, state: xr.SessionState) -> None:
        if state in _FINAL_STATES:
            raise xr.InstanceLostError
        if state == xr.SessionState.READY:
            xr.begin_session(self._session, xr.SessionBeginInfo(xr.ViewConfigurationType.PRIMARY_STEREO))
            self._is_running = True


def _measure_clock_offset_ns(instance: xr.Instance) -> int:
    """Return the runtime's time minus CLOCK_MONOTONIC."""
    monotonic_ns, runtime_time = time.monotonic_ns(), xr.Time()
    timespec = xr.timespec(*divmod(monotonic_ns, 1_000_000_000))
    load_function(instance, "xrConvertTimespecTimeToTimeKHR")(instance, timespec, ctypes.byref(runtime_time))
    return int(runtime_time.value) - monotonic_ns
