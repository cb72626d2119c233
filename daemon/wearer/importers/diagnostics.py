"""Error messages and layout templates for files that match no layout."""

import json
import re
from collections.abc import Sequence

from wearer.importers.matching import UnmatchedFile
from wearer.importers.names import VectorColumns, find_vector_columns, parse_file_name, parse_name
from wearer_models.core.channels import DEVICES, EYES, JOINTS

_MAX_LISTED_COLUMNS = 60
_TIME_PATTERNS = (r"^\W*(?:t|ts|time|time_?stamp)\b", r"^(?!.*(?:delta|frame_?time|duration)).*(?:time|stamp|elapsed)")
"""In order of preference."""

type _Fields = dict[str, str | dict[str, str]]


def list_vectors(file: UnmatchedFile) -> list[VectorColumns]:
    return find_vector_columns(file.header.names if file.header else ())


def format_layout_error(file: UnmatchedFile) -> str:
    """Return a one-line message that says why `file` matches no layout and lists its columns."""
    if file.header is None:
        return f"{file.path} has no line of column names; add one"
    names = [name[:60] for name in file.header.raw_names if name]
    omitted_count = len(names) - _MAX_LISTED_COLUMNS
    listing = ", ".join(names[:_MAX_LISTED_COLUMNS]) + f" and {omitted_count} more" * (omitted_count > 0)
    default = "it is not a recording table (time_s and columns like head_px), and no layout matches"
    cause = file.mismatch or _describe_partial_hand(file) or default
    return f"{file.path}, line {file.header.line_number}: {cause}; its columns are {listing}"


def _describe_partial_hand(file: UnmatchedFile) -> str | None:
    """Return a message if `file` contains hand joints, but too few for a hand, and no other sensor."""
    joint_count = sum("joint" in vector.name.meanings and vector.field == "position" for vector in list_vectors(file))
    if not 0 < joint_count < len(JOINTS) or _infer_sensors(file):
        return None
    return f"it has no head, and too few joints for a hand ({joint_count} of {len(JOINTS)})"


def generate_layout_template(files: Sequence[UnmatchedFile]) -> tuple[UnmatchedFile, list[str]] | None:
    """Return one of `files`, if possible one with a head, and the TOML lines of a layout for its recording.

    Columns are inferred from their names. Units, axes and anything ambiguous are `?`.
    """
    files = [file for file in files if file.header and not _describe_partial_hand(file)]
    if not files:
        return None
    file = next((file for file in files if "head" in _infer_sensors(file)), files[0])
    sensors = _infer_sensor_files(file, files) or _infer_sensors(file)
    names = file.header.raw_names if file.header else ()
    times = (name for pattern in _TIME_PATTERNS for name in names if re.search(pattern, name[:100], re.IGNORECASE))
    lines = [
        f"time = {_format_value(next(times, '?'))}",
        'time_unit = "?"    # s, ms, us, ns or ticks; s for clock times',
        'length_unit = "?"  # m, cm or mm',
        'axes = "?"         # unity, openxr, unreal, or where x, y and z point: "right up forward"',
        'rotation = "?"     # quaternion, 6d, or euler with euler_order = "zxy" and angle_unit = "degrees" for Unity',
    ]
    if sensors.keys() & EYES:
        lines.append('gaze = "?"         # head or world: the frame of the eyes\' rotations')
    for sensor, fields in ({"head": {"position": "?{x,y,z}", "rotation": "?{x,y,z,w}"}} | sensors).items():
        lines += [f"[{sensor}]", *(f"{key} = {_format_value(value)}" for key, value in fields.items())]
    return file, lines


def _format_value(value: str | dict[str, str]) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return "{ " + ", ".join(f"{key} = {_format_value(column)}" for key, column in value.items()) + " }"


def _infer_sensor_files(head_file: UnmatchedFile, files: Sequence[UnmatchedFile]) -> dict[str, _Fields]:
    """Return the fields of each sensor if the name of another of `files` differs from `head_file` in its sensor."""
    sensors: dict[str, _Fields] = {}
    head_name = parse_file_name(head_file.path)
    for file in files if head_name else ():
        name = parse_file_name(file.path)
        is_sibling = name and head_name and name.group_key == head_name.group_key
        if name and is_sibling and (fields := _infer_sensors(file).get(name.sensor)):
            sensors.setdefault(name.sensor, {"file": f"*{name.text}*", **fields})
    return dict(sorted(sensors.items())) if len(sensors) > 1 else {}


def _infer_sensors(file: UnmatchedFile) -> dict[str, _Fields]:
    """Return the fields of each sensor whose rotation `file` has. Unnamed columns belong to the file name's sensor."""
    vectors = list_vectors(file)
    file_name = parse_file_name(file.path)
    default_sensor = file_name.sensor if file_name else None if parse_name(file.path.stem).is_limb else "head"
    if {vector.field for vector in vectors if vector.name.sensor == default_sensor} >= {"position", "rotation"}:
        default_sensor = None
    flags = [(name, parse_name(name)) for name in (file.header.raw_names if file.header else ())]
    sensors: dict[str, _Fields] = {}
    rotation_size = None
    for sensor in (*DEVICES, *EYES):
        owners = (sensor, "") if sensor == default_sensor else (sensor,)
        candidates = [vector for vector in vectors if vector.name.sensor in owners]
        # A layout has one rotation format, so the first sensor selects it.
        rotations = [vector for vector in candidates if vector.size == (rotation_size or vector.size)]
        rotation = _select_vector(rotations, "rotation")
        if not (orientation := rotation or _select_vector(candidates, "direction")):
            continue
        rotation_size = rotation.size if rotation else rotation_size
        position = _select_vector(candidates, "position")
        fields = sensors[sensor] = {str(vector.field): vector.reference for vector in (position, orientation) if vector}
        if not position and sensor in DEVICES and any(vector.field == "position" for vector in candidates):
            fields["position"] = "?{x,y,z}"
        valid = [raw for raw, name in flags if "valid" in name.meanings and name.sensor in owners]
        fields |= {"valid": valid[0]} if len(valid) == 1 else {}
    return sensors


def _select_vector(vectors: Sequence[VectorColumns], field: str) -> VectorColumns | None:
    """Return the best of `vectors` for `field`, or None if there is none or a tie."""

    def get_rank(vector: VectorColumns) -> tuple[int, ...]:
        name = vector.name
        return name.unknown_word_count, not name.sensor, -vector.size, field not in name.meanings

    ranked = sorted((vector for vector in vectors if vector.field == field), key=get_rank)
    return ranked[0] if len(ranked) == 1 or (ranked and get_rank(ranked[0]) < get_rank(ranked[1])) else None
