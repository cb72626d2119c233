"""Reads the head and the controllers from SteamVR, as an OpenVR background client."""

import ctypes
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from wearer.common.progress import MessageCallback
from wearer.common.text import MAX_TEXT_LENGTH
from wearer.sources.capture.runtime import RuntimeStatus, RuntimeUnavailableError
from wearer.system import runtimes
from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import DEVICES, PARTS
from wearer_models.core.samples import create_untracked_values

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # It sets `_pack_` without `_layout_`.
    import openvr

_POSE_DTYPE = np.dtype(
    [("matrix", "f4", (3, 4)), ("velocity", "f4", 6), ("result", "i4"), ("is_valid", "?"), ("is_connected", "?")],
    align=True,
)
_BODY_COLUMNS = slice(PARTS["head"].columns.start, PARTS["right_velocity"].columns.stop)
_CONTROLLER_ROLES = (openvr.TrackedControllerRole_LeftHand, openvr.TrackedControllerRole_RightHand)
_RECENTER_EVENTS = (openvr.VREvent_SeatedZeroPoseReset, openvr.VREvent_StandingZeroPoseReset)
_IDLE_LEVELS = (
    openvr.k_EDeviceActivityLevel_Idle,
    openvr.k_EDeviceActivityLevel_Standby,
    openvr.k_EDeviceActivityLevel_Idle_Timeout,
)
# The `openvr` package raises `ValueError` for a null interface and for text that is not UTF-8.
_CALL_ERRORS = (openvr.OpenVRError, ValueError)


@contextmanager
def connect_runtime(warn: MessageCallback) -> Iterator[OpenVRRuntime]:
    """Connect to SteamVR. A background client fails while SteamVR is not running, and does not start it."""
    try:
        try:
            system = openvr.init(openvr.VRApplication_Background)
        except openvr.error_code.InitError_Init_NoServerForBackgroundApp:
            raise RuntimeUnavailableError("SteamVR is not running") from None
        except _CALL_ERRORS as error:
            raise RuntimeUnavailableError(f"SteamVR refused the connection ({type(error).__name__})") from None
        yield OpenVRRuntime(system, warn)
    finally:
        openvr.shutdown()


class OpenVRRuntime:
    """Implements `Runtime`. OpenVR's standing space has the axes and units of OpenXR's stage space."""

    source = "openvr"

    def __init__(self, system: openvr.IVRSystem, warn: MessageCallback) -> None:
        self._system, self._warn = system, warn
        self._server_process = runtimes.find_running_programs().get(runtimes.STEAMVR)
        self._event = openvr.VREvent_t()
        self._poses = (openvr.TrackedDevicePose_t * openvr.k_unMaxTrackedDeviceCount)()
        self._readings: list[bytes] = []
        self._device_indices = [openvr.k_unTrackedDeviceIndexInvalid] * len(DEVICES)
        self._app_process_id = 0
        self._app: str | None = None
        self._overlay_handle: int | None = None
        self._has_reported_notice_error = False
        self.source_version: str | None = None

    def poll_status(self) -> RuntimeStatus:
        was_recentered = False
        while self._system.pollNextEvent(self._event):
            if self._event.eventType == openvr.VREvent_Quit:
                raise RuntimeUnavailableError("SteamVR has quit")
            was_recentered |= self._event.eventType in _RECENTER_EVENTS
        if self._server_process and not self._server_process.is_running():  # A crash sends no event.
            raise RuntimeUnavailableError("SteamVR has exited")
        head_index = openvr.k_unTrackedDeviceIndex_Hmd
        self._device_indices = [
            head_index,
            *map(self._system.getTrackedDeviceIndexForControllerRole, _CONTROLLER_ROLES),
        ]
        with suppress(*_CALL_ERRORS):
            self.source_version = self.source_version or self._system.getStringTrackedDeviceProperty(
                head_index, openvr.Prop_TrackingSystemName_String
            )
        with suppress(*_CALL_ERRORS):
            self._update_app()
        is_worn = self._system.getTrackedDeviceActivityLevel(head_index) not in _IDLE_LEVELS
        return RuntimeStatus(is_worn, was_recentered, self._app)

    def poll_sensors(self) -> None:
        self._system.getDeviceToAbsoluteTrackingPose(openvr.TrackingUniverseStanding, 0.0, self._poses)
        self._readings.append(bytes(self._poses))

    def take_values(self) -> Float32Array:
        all_poses = np.frombuffer(b"".join(self._readings), _POSE_DTYPE).reshape(-1, len(self._poses))
        self._readings.clear()
        indices = np.array(self._device_indices)
        poses = all_poses.take(indices, axis=1, mode="clip")
        matrices = poses["matrix"]
        body = np.concatenate(
            [matrices[..., 3], _convert_to_quaternions(matrices[..., :3]), poses["velocity"]], axis=-1
        )
        is_tracked = poses["is_valid"] & (poses["result"] != openvr.TrackingResult_Fallback_RotationOnly)
        body[~is_tracked | (indices >= len(self._poses))] = np.nan
        values = create_untracked_values(len(body))
        values[:, _BODY_COLUMNS] = body.reshape(len(body), -1)
        return values

    def show_notice(self, text: str) -> None:
        try:
            # A notification must belong to an overlay. This one has no texture and is never shown.
            self._overlay_handle = self._overlay_handle or openvr.VROverlay().createOverlay("wearer.notices", "Wearer")
            openvr.VRNotifications().createNotification(
                self._overlay_handle,
                0,
                openvr.EVRNotificationType_Transient,
                text,
                openvr.EVRNotificationStyle_Application,
                openvr.NotificationBitmap_t(),
            )
        except openvr.error_code.NotificationError_OK:  # The package raises this on success.
            pass
        except _CALL_ERRORS as error:
            if not self._has_reported_notice_error:
                self._has_reported_notice_error = True
                self._warn(f"SteamVR refused a notice ({type(error).__name__}); try `overlay_address`")

    def _update_app(self) -> None:
        applications = openvr.VRApplications()
        process_id = applications.getCurrentSceneProcessId()
        if process_id != self._app_process_id:
            self._app_process_id, self._app = process_id, None
        if process_id and not self._app:
            # The package's wrapper of this function takes the error code for the size of the buffer.
            key = ctypes.create_string_buffer(openvr.k_unMaxApplicationKeyLength)
            if not applications.function_table.getApplicationKeyByProcessId(process_id, key, len(key)):
                self._app = key.value.decode()
                name = applications.getApplicationPropertyString(self._app, openvr.VRApplicationProperty_Name_String)
                self._app = name[:MAX_TEXT_LENGTH] or self._app


def _convert_to_quaternions(matrices: Float32Array) -> Float32Array:
    """Return the quaternions `[..., 4]`, with w >= 0, of the rotation `matrices` `[..., 3, 3]`."""
    # Each row of `products` is the quaternion times four times one of its components. The row of the largest
    # component is the most accurate.
    transposed = matrices.swapaxes(-1, -2)
    trace = np.trace(matrices, axis1=-2, axis2=-1)
    products = np.empty((*trace.shape, 4, 4), np.float32)
    products[..., :3, :3] = matrices + transposed + (1 - trace)[..., None, None] * np.eye(3, dtype=np.float32)
    products[..., 3, :3] = products[..., :3, 3] = (matrices - transposed)[..., (2, 0, 1), (1, 2, 0)]
    products[..., 3, 3] = 1 + trace
    largest = products.diagonal(axis1=-2, axis2=-1).argmax(axis=-1)
    rows = np.take_along_axis(products, largest[..., None, None], axis=-2)[..., 0, :]
    quaternions: Float32Array = rows / np.copysign(np.linalg.norm(rows, axis=-1, keepdims=True), rows[..., 3:])
    return quaternions
