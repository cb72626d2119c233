"""Reads the binary replay formats BSOR (Beat Saber) and XROR. Both use Unity's axes, meters and seconds."""

import io
import math
import struct
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np
lazy import bson
lazy from bsor import Bsor  # type: ignore[import-untyped]

from wearer.formats.limits import check_decompressed_size
from wearer.importers.conventions import Conventions, parse_axes
from wearer.importers.readings import convert_fields
from wearer.importers.series import SensorSeries, SeriesMap
from wearer.importers.timing import split_at_restarts
from wearer_models.core.arrays import FloatArray
from wearer_models.core.channels import DEVICES
from wearer_models.core.errors import WearerError

REPLAY_CONVENTIONS = Conventions(1.0, 1.0, 1.0, parse_axes("unity"), "quaternion", "", "head")

_MAX_VALUE = 1e8
"""Neither format has a checksum. A larger time or coordinate indicates corruption."""
_BSOR_MAGIC = struct.pack("<IB", 0x442D3D69, 1)
_BSOR_MAX_INFO_BYTES = 65_536
_BSOR_FRAME_WIDTH = 23
"""The 4-byte values of a frame: the time, the frame rate, and the poses of the head, left hand and right hand."""
_XROR_JOINTS = {"HEAD": "head", "HAND_LEFT": "left", "HAND_RIGHT": "right"}
_XROR_AXES = {"position": ("x", "y", "z"), "rotation": ("i", "j", "k", "1")}
_FPZIP_SCRIPT = "import fpzip, sys; sys.stdout.buffer.write(fpzip.decompress(sys.stdin.buffer.read()).tobytes())"
_FPZIP_TIMEOUT_S = 300

type _Frames = tuple[FloatArray, dict[str, dict[str, list[int]]]]
"""An array `[frame, value]` that starts with the time, and the value indexes by sensor and field."""


class _XrorDevice(msgspec.Struct):
    axes: list[str]
    type: str = ""
    joint: str = ""


class _XrorHardware(msgspec.Struct):
    devices: list[_XrorDevice]


class _XrorInfo(msgspec.Struct):
    hardware: _XrorHardware


class _XrorDocument(msgspec.Struct):
    info: _XrorInfo
    frames: bytes


def read_replay(path: Path) -> list[SeriesMap]:
    """Return the recordings in the file at `path`, whose suffix is a key of `REPLAY_PARSERS`."""
    suffix = path.suffix.lower()
    try:
        frames, sensors = REPLAY_PARSERS[suffix](path.read_bytes())
        if not len(frames):
            raise ValueError("it contains no frames")
        with np.errstate(invalid="ignore"):
            frames = frames.astype(np.float64)
        if (np.abs(frames) > _MAX_VALUE).any() or np.isnan(frames[:, 0]).any():
            raise ValueError("its frames are corrupt")
        values = {
            name: convert_fields(name, {key: frames[:, indexes] for key, indexes in fields.items()}, REPLAY_CONVENTIONS)
            for name, fields in sensors.items()
        }
        time = frames[:, 0].copy()
        recordings = split_at_restarts(time, 1.0, (), "the frame time")
    except ValueError as error:
        raise WearerError(f"{path} is not a readable {suffix[1:].upper()} file: {error}") from None
    return [{name: SensorSeries(path, time[rows], values[name][rows]) for name in values} for rows in recordings]


def _parse_bsor(data: bytes) -> _Frames:
    if not data.startswith(_BSOR_MAGIC):
        raise ValueError("it does not start with the magic number of version 1")
    # py-bsor scans for a small integer after some strings. Without the zeros, it loops forever on a truncated file.
    stream = io.BytesIO(data[:_BSOR_MAX_INFO_BYTES] + bytes(8))
    stream.seek(len(_BSOR_MAGIC))
    try:
        Bsor.make_info(stream)
        section, frame_count = struct.unpack_from("<BI", data, stream.tell())
    except Bsor.BSException, struct.error, UnicodeDecodeError:
        raise ValueError("its info section is truncated or corrupt") from None
    offset, value_count = stream.tell() + 5, frame_count * _BSOR_FRAME_WIDTH
    if section != 1 or offset + 4 * value_count > len(data):
        raise ValueError("its frame section is truncated or corrupt")
    frames = np.frombuffer(data, "<f4", value_count, offset).reshape(-1, _BSOR_FRAME_WIDTH)
    indexes = np.arange(1, 22).reshape(len(DEVICES), 7).tolist()
    sensors = {name: {"position": pose[:3], "rotation": pose[3:]} for name, pose in zip(DEVICES, indexes, strict=True)}
    return np.delete(frames, 1, axis=1), sensors


def _parse_xror(data: bytes) -> _Frames:
    if not (find_spec("fpzip") and find_spec("bson")):
        raise ValueError("its libraries are not installed; install Wearer with the extra `xror`")
    try:
        document = msgspec.convert(bson.decode(data), _XrorDocument)
    except (bson.errors.BSONError, msgspec.ValidationError) as error:
        raise ValueError(f"it is truncated or corrupt ({str(error)[:200]})") from None
    sensors: dict[str, dict[str, list[int]]] = {}
    width = 1
    for device in document.info.hardware.devices:
        name = _XROR_JOINTS.get(device.joint or "HEAD" * (device.type == "HMD"))
        indexes = {axis: index for index, axis in enumerate(device.axes, width)}
        fields = {key: [indexes[axis] for axis in axes] for key, axes in _XROR_AXES.items() if {*axes} <= {*indexes}}
        if name and "rotation" in fields:
            sensors.setdefault(name, fields)
        width += len(device.axes)
    if "head" not in sensors:
        raise ValueError("it has no head device with a rotation; Tilt Brush recordings contain only the brush")
    frames = _decompress_frames(document.frames, width)
    # The reference writer pads short arrays with rows of -1.
    return frames[(frames != -1).any(axis=1)], sensors


def _decompress_frames(data: bytes, width: int) -> FloatArray:
    """Return the fpzip array in `data`, which must have `width` columns."""
    item_size, shape = _read_fpzip_header(data)
    if shape[0] != width:
        raise ValueError(f"its frames have {shape[0]} values, but its devices need {width}")
    check_decompressed_size(item_size * math.prod(shape), len(data))
    # fpzip does not check bounds, so corrupt data can crash the process that decodes it.
    try:
        command = [sys.executable, "-P", "-c", _FPZIP_SCRIPT]
        result = subprocess.run(command, input=data, capture_output=True, timeout=_FPZIP_TIMEOUT_S, check=True)
    except subprocess.SubprocessError:
        raise ValueError("its frames are corrupt: fpzip could not decompress them") from None
    return np.frombuffer(result.stdout, f"f{item_size}").reshape(-1, width)


def _read_fpzip_header(data: bytes) -> tuple[int, list[int]]:
    """Return the item size and the four dimensions, fastest first, from the range-coded header in `data`.

    The library exposes them only after it has allocated the array.
    """
    stream, mask = io.BytesIO(data), 0xFFFFFFFF
    low, span, code = 0, mask, int.from_bytes(stream.read(4))

    def shift_byte() -> None:
        nonlocal low, code
        low, code = low << 8 & mask, (code << 8 | int.from_bytes(stream.read(1))) & mask

    def decode_bits(bit_count: int) -> int:
        nonlocal low, span
        if not (span := span >> bit_count):
            raise ValueError("its frames are not fpzip data")
        value = (code - low & mask) // span
        low = low + span * value & mask
        while span and not (low ^ low + span & mask) >> 24:
            shift_byte()
            span = span << 8 & mask
        if not span >> 16:
            shift_byte()
            shift_byte()
            span = -low & mask
        return value

    *magic, _major, _minor, is_double, _precision = map(decode_bits, (8, 8, 8, 8, 16, 8, 1, 7))
    if magic != list(b"fpz\0"):
        raise ValueError("its frames are not fpzip data")
    return 8 if is_double else 4, [decode_bits(16) + (decode_bits(16) << 16) for _ in range(4)]


REPLAY_PARSERS: dict[str, Callable[[bytes], _Frames]] = {".bsor": _parse_bsor, ".xror": _parse_xror}
"""By file suffix."""
