"""The sensors of an OpenXR session.

They call function pointers with preallocated structures, because pyopenxr's wrappers allocate on each call and
cannot pass the arrays that joints and face weights need.
"""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xr

from wearer_models.core.arrays import Float32Array
from wearer_models.core.channels import EYES, JOINTS, PARTS

_GRIP_PATHS = {"left": "/user/hand/left/input/grip/pose", "right": "/user/hand/right/input/grip/pose"}
_GAZE_PATH = "/user/eyes_ext/input/gaze_ext/pose"
_GAZE_PROFILE = "ext/eye_gaze_interaction"
# Runtimes map other controllers to one of these interaction profiles.
_CONTROLLER_PROFILES = (
    "khr/simple_controller",
    "oculus/touch_controller",
    "valve/index_controller",
    "htc/vive_controller",
    "microsoft/motion_controller",
)
_ORIENTATION_VALID = int(xr.SpaceLocationFlags.ORIENTATION_VALID_BIT)
_ORIENTATION_TRACKED = int(xr.SpaceLocationFlags.ORIENTATION_TRACKED_BIT)
_POSE_VALID = _ORIENTATION_VALID | int(xr.SpaceLocationFlags.POSITION_VALID_BIT)
_VELOCITY_VALID = int(xr.SpaceVelocityFlags.LINEAR_VALID_BIT | xr.SpaceVelocityFlags.ANGULAR_VALID_BIT)
_POSE_ORDER = [4, 5, 6, 0, 1, 2, 3]
"""The indices of the pose channels in an `XrPosef`, which has the orientation first."""


def _create_dtype(structure: Any, offset: int, float_count: int) -> np.dtype[np.void]:
    """Return the layout of a `structure` that has 64 flag bits at `offset`, followed by `float_count` floats."""
    fields = {"names": ["flags", "floats"], "formats": ["u8", ("f4", float_count)], "offsets": [offset, offset + 8]}
    return np.dtype(fields | {"itemsize": ctypes.sizeof(structure)})  # type: ignore[call-overload,no-any-return]


_HEADER_BYTES = ctypes.sizeof(xr.BaseOutStructure)
_LOCATION_DTYPE = _create_dtype(xr.SpaceLocation, _HEADER_BYTES, 7)
_VELOCITY_DTYPE = _create_dtype(xr.SpaceVelocity, _HEADER_BYTES, 6)
_JOINT_DTYPE = _create_dtype(xr.HandJointLocationEXT, 0, 7)


def load_function(instance: xr.Instance, name: str) -> Callable[..., None]:
    """Return the OpenXR function `name`. It raises `xr.XrException` for an error result."""
    function = ctypes.cast(xr.get_instance_proc_addr(instance, name), getattr(xr, f"PFN_{name}"))

    def call_function(*arguments: object) -> None:
        if (result := function(*arguments)) < 0:
            raise xr.check_result(xr.Result(result))

    return call_function


def _decode_floats(readings: bytes, dtype: np.dtype[np.void], required_flags: int) -> Float32Array:
    """Return one row for each structure in `readings`, with NaN where it lacks any of `required_flags`."""
    structures = np.frombuffer(readings, dtype)
    is_valid = structures["flags"] & required_flags == required_flags
    return np.where(is_valid[:, None], structures["floats"], np.float32(np.nan))


class Sensor(ABC):
    """Buffers raw readings. A sensor that is inactive at the start of a batch is not polled again in that batch."""

    def __init__(self) -> None:
        self._readings: list[bytes] = []
        self._rows: list[int] = []
        self._poll_count = 0

    def poll_reading(self, time_ns: int) -> None:
        if (self._rows or not self._poll_count) and (reading := self._read_sensor(time_ns)):
            self._readings.append(reading)
            self._rows.append(self._poll_count)
        self._poll_count += 1

    def write_readings(self, values: Float32Array) -> None:
        """Write the batch to `values`, which has one row for each poll, and clear the buffer."""
        if self._rows:
            for part, part_values in self._decode_readings(b"".join(self._readings)):
                values[self._rows, PARTS[part].columns] = part_values
        self._readings, self._rows, self._poll_count = [], [], 0

    @abstractmethod
    def _read_sensor(self, time_ns: int) -> bytes | None:
        """Return the reading for `time_ns`, or None if the sensor is inactive."""

    @abstractmethod
    def _decode_readings(self, readings: bytes) -> Iterator[tuple[str, Float32Array]]:
        """Yield the name and the rows of each part in the concatenated `readings`."""


class DeviceSensor(Sensor):
    """The pose and the velocity of `space` in `base_space`, as the part `device`."""

    def __init__(self, space: xr.Space, base_space: xr.Space, device: str) -> None:
        super().__init__()
        self._space, self._base_space, self._device = space, base_space, device
        self._locate_space = load_function(space.instance, "xrLocateSpace")
        self._velocity = xr.SpaceVelocity()
        self._location = xr.SpaceLocation(next=ctypes.cast(ctypes.pointer(self._velocity), ctypes.c_void_p))

    def _read_sensor(self, time_ns: int) -> bytes:
        self._locate_space(self._space, self._base_space, time_ns, self._location)
        return bytes(self._location) + bytes(self._velocity)

    def _decode_readings(self, readings: bytes) -> Iterator[tuple[str, Float32Array]]:
        rows = np.frombuffer(readings, np.uint8).reshape(len(self._rows), -1)
        locations, velocities = rows[:, : _LOCATION_DTYPE.itemsize], rows[:, _LOCATION_DTYPE.itemsize :]
        yield self._device, _decode_floats(locations.tobytes(), _LOCATION_DTYPE, _POSE_VALID)[:, _POSE_ORDER]
        yield f"{self._device}_velocity", _decode_floats(velocities.tobytes(), _VELOCITY_DTYPE, _VELOCITY_VALID)


class GazeSensor(Sensor):
    """The combined gaze relative to the head. OpenXR has no gaze per eye, so both eyes get it."""

    def __init__(self, space: xr.Space, view_space: xr.Space) -> None:
        super().__init__()
        self._space, self._view_space, self._location = space, view_space, xr.SpaceLocation()
        self._locate_space = load_function(space.instance, "xrLocateSpace")

    def _read_sensor(self, time_ns: int) -> bytes:
        self._locate_space(self._space, self._view_space, time_ns, self._location)
        return bytes(self._location)

    def _decode_readings(self, readings: bytes) -> Iterator[tuple[str, Float32Array]]:
        rotations = _decode_floats(readings, _LOCATION_DTYPE, _ORIENTATION_VALID | _ORIENTATION_TRACKED)[:, :4]
        return ((eye, rotations) for eye in EYES)


class HandSensor(Sensor):
    """The joints of `hand`, one of `HANDS`, in `base_space`."""

    def __init__(self, session: xr.Session, base_space: xr.Space, hand: str) -> None:
        super().__init__()
        self._hand = hand
        side = xr.HandEXT.LEFT if hand == "left_hand" else xr.HandEXT.RIGHT
        self._tracker = xr.create_hand_tracker_ext(session, xr.HandTrackerCreateInfoEXT(side))
        self._locate_joints = load_function(session.instance, "xrLocateHandJointsEXT")
        self._locate_info = xr.HandJointsLocateInfoEXT(base_space)
        self._joints = (xr.HandJointLocationEXT * len(JOINTS))()
        self._locations = xr.HandJointLocationsEXT(joint_locations=self._joints)

    def _read_sensor(self, time_ns: int) -> bytes | None:
        self._locate_info.time = time_ns
        self._locate_joints(self._tracker, self._locate_info, self._locations)
        return bytes(self._joints) if self._locations.is_active else None

    def _decode_readings(self, readings: bytes) -> Iterator[tuple[str, Float32Array]]:
        poses = _decode_floats(readings, _JOINT_DTYPE, _POSE_VALID)[:, _POSE_ORDER]
        yield self._hand, poses.reshape(len(self._rows), -1)


class FaceSensor(Sensor):
    """The 70 face weights, from the cameras only: the microphone is not requested."""

    def __init__(self, session: xr.Session) -> None:
        super().__init__()
        create_info = xr.FaceTrackerCreateInfo2FB(requested_data_sources=[xr.FaceTrackingDataSource2FB.VISUAL])
        self._tracker = xr.create_face_tracker2_fb(session, create_info)
        self._get_weights = load_function(session.instance, "xrGetFaceExpressionWeights2FB")
        self._expression_info = xr.FaceExpressionInfo2FB()
        self._weights = (ctypes.c_float * xr.FaceExpression2FB.COUNT)()
        self._confidences = (ctypes.c_float * xr.FaceConfidence2FB.COUNT)()
        self._expression = xr.FaceExpressionWeights2FB(weights=self._weights, confidences=self._confidences)

    def _read_sensor(self, time_ns: int) -> bytes | None:
        self._expression_info.time = time_ns
        self._get_weights(self._tracker, self._expression_info, self._expression)
        return bytes(self._weights) if self._expression.is_valid else None

    def _decode_readings(self, readings: bytes) -> Iterator[tuple[str, Float32Array]]:
        weights = np.frombuffer(readings, np.float32).reshape(len(self._rows), -1)
        return zip(("face", "tongue"), np.hsplit(weights, [len(PARTS["face"].channels)]), strict=True)


def create_pose_sensors(session: xr.Session, action_set: xr.ActionSet, stage: xr.Space, has_gaze: bool) -> list[Sensor]:
    """Return the sensors of the head, the controllers and, if `has_gaze`, the gaze. This attaches `action_set`."""
    instance = session.instance
    paths = _GRIP_PATHS | ({"gaze": _GAZE_PATH} if has_gaze else {})
    actions = {
        name: xr.create_action(
            action_set, xr.ActionCreateInfo(name, xr.ActionType.POSE_INPUT, localized_action_name=name)
        )
        for name in paths
    }
    names_by_profile = {profile: [*_GRIP_PATHS] for profile in _CONTROLLER_PROFILES} | (
        {_GAZE_PROFILE: ["gaze"]} if has_gaze else {}
    )
    for profile, names in names_by_profile.items():
        bindings = [
            xr.ActionSuggestedBinding(actions[name], xr.string_to_path(instance, paths[name])) for name in names
        ]
        profile_path = xr.string_to_path(instance, f"/interaction_profiles/{profile}")
        suggestion = xr.InteractionProfileSuggestedBinding(profile_path, suggested_bindings=bindings)
        xr.suggest_interaction_profile_bindings(instance, suggestion)
    xr.attach_session_action_sets(session, xr.SessionActionSetsAttachInfo(action_sets=[action_set]))
    spaces = {
        name: xr.create_action_space(session, xr.ActionSpaceCreateInfo(action)) for name, action in actions.items()
    }
    spaces["head"] = xr.create_reference_space(session, xr.ReferenceSpaceCreateInfo(xr.ReferenceSpaceType.VIEW))
    return [
        GazeSensor(space, spaces["head"]) if name == "gaze" else DeviceSensor(space, stage, name)
        for name, space in spaces.items()
    ]
