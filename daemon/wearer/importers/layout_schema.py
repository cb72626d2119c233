"""The schema of layout TOML files. The field names are the public keys that docs/importing.md describes."""

from typing import Annotated

from msgspec import Meta, Struct

type NonEmptyString = Annotated[str, Meta(min_length=1)]
type Strings = str | tuple[str, ...]
type OneOrMany[T] = T | tuple[T, ...]
type ColumnValues = Annotated[dict[str, Strings], Meta(min_length=1, max_length=1)]


class AngleColumns(Struct, forbid_unknown_fields=True):
    pitch: NonEmptyString
    yaw: NonEmptyString
    roll: NonEmptyString


class SensorTable(Struct, forbid_unknown_fields=True):
    file: Strings = ()
    rows: ColumnValues | None = None
    valid: NonEmptyString | ColumnValues | None = None
    line: NonEmptyString | None = None
    header: Strings = ()


class PoseTable(SensorTable):
    position: Strings = ()
    rotation: Strings | AngleColumns = ()
    direction: Strings = ()
    up: Strings = ()
    turn: tuple[float, ...] | None = None


class DeviceTable(PoseTable):
    velocity: Strings = ()
    angular_velocity: Strings = ()


class IpdTable(SensorTable):
    distance: Strings = ()


class FaceTable(SensorTable):
    weights: Strings = ()


class LayoutTable(Struct, forbid_unknown_fields=True):
    """The top-level table. `layouts` validates the enumerated values, which are case-insensitive."""

    time: NonEmptyString
    axes: NonEmptyString
    time_unit: str = ""
    length_unit: str = ""
    rotation: str = ""
    euler_order: str = ""
    angle_unit: str = ""
    gaze: str = ""
    eye_rows: Annotated[dict[str, tuple[str, str]], Meta(min_length=1, max_length=1)] | None = None
    ignore: Strings = ()
    lenient: bool = False
    strip: NonEmptyString | None = None
    head: OneOrMany[DeviceTable] = ()
    left: OneOrMany[DeviceTable] = ()
    right: OneOrMany[DeviceTable] = ()
    left_eye: OneOrMany[PoseTable] = ()
    right_eye: OneOrMany[PoseTable] = ()
    left_hand: OneOrMany[PoseTable] = ()
    right_hand: OneOrMany[PoseTable] = ()
    ipd: OneOrMany[IpdTable] = ()
    face: OneOrMany[FaceTable] = ()
