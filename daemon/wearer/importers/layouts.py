"""Loads layouts: TOML files that map a logger's columns to sensors and declare its units and axes."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from wearer.common.validation import convert_table
from wearer.importers.conventions import ANGLE_UNITS, LENGTH_UNITS, ROTATION_SIZES, TIME_UNITS, Conventions, parse_axes
from wearer.importers.header import expand_tuple_column
from wearer.importers.layout_schema import AngleColumns, LayoutTable, OneOrMany, PoseTable, SensorTable, Strings
from wearer.importers.names import parse_name
from wearer.importers.patterns import expand_braces
from wearer_models.core.channels import DEVICES, EYES, FACE_WEIGHTS, HANDS, JOINTS, TONGUE_WEIGHTS
from wearer_models.core.errors import WearerError

_BUILTIN_DIRECTORY = Path(__file__).with_name("builtin")
_SENSOR_NAMES = (*DEVICES, *EYES, *HANDS, "ipd", "face")


@dataclass(frozen=True)
class SensorMapping:
    """The location of one sensor's values in a logger's output."""

    name: str
    fields: Mapping[str, Sequence[str]]
    """The column names of `position`, `rotation` and the other fields."""
    file_patterns: tuple[str, ...]
    """Patterns for the file stem, if the sensor has its own file."""
    row_filter: tuple[str, frozenset[str]] | None
    """A column, and the case-folded values in it that select this sensor's rows."""
    validity_column: str | None
    valid_values: frozenset[str] | None
    """The case-folded values of `validity_column` that mean tracked, or None if it is Boolean."""
    line_pattern: re.Pattern[str] | None
    """Matches this sensor's lines in a log; the group `cells` captures the values."""
    log_columns: tuple[str, ...]
    """The column names of those values."""
    rotation_offset: tuple[float, ...] | None
    """A quaternion that is right-multiplied after the axis conversion."""

    @property
    def numeric_columns(self) -> list[str]:
        return [column for columns in self.fields.values() for column in columns]

    @property
    def text_columns(self) -> list[str]:
        return [column for column in (self.row_filter and self.row_filter[0], self.validity_column) if column]


@dataclass(frozen=True, eq=False)
class Layout:
    """A validated layout file."""

    path: Path
    time_column: str
    conventions: Conventions
    sensors: tuple[SensorMapping, ...]
    ignore_patterns: tuple[str, ...]
    """Patterns for the stems of the logger's files that contain no tracking data."""
    is_lenient: bool
    strip_pattern: re.Pattern[str] | None
    eye_rows: tuple[str, str, str] | None
    """If each sample has a row per eye: a column, and its case-folded values for the left and the right eye."""

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_builtin(self) -> bool:
        return self.path.parent == _BUILTIN_DIRECTORY

    @property
    def skips_invalid_rows(self) -> bool:
        return self.is_lenient or bool(self.line_patterns)

    @property
    def line_patterns(self) -> list[re.Pattern[str]]:
        """One pattern per sensor if the layout describes a log, else empty."""
        return [sensor.line_pattern for sensor in self.sensors if sensor.line_pattern]


def load_layouts(layout_directory: Path) -> list[Layout]:
    """Load the user's layouts from `layout_directory`, followed by the built-in ones."""
    directories = layout_directory, _BUILTIN_DIRECTORY
    return [load_layout(path) for root in directories for path in sorted(root.glob("*.toml", case_sensitive=False))]


def resolve_layout(name: str, layout_directory: Path) -> Layout:
    """Load the layout file `name`, or else the layout of that name from `load_layouts(layout_directory)`."""
    if Path(name).suffix.lower() == ".toml" or Path(name).is_file():
        return load_layout(Path(name))
    layouts = {layout.name: layout for layout in reversed(load_layouts(layout_directory))}
    if name not in layouts:
        raise WearerError(f"there is no layout {name!r}; give a .toml file, or one of {', '.join(sorted(layouts))}")
    return layouts[name]


def load_layout(path: Path) -> Layout:
    """Parse and validate the layout file at `path`."""
    try:
        return _create_layout(path, convert_table(tomllib.loads(path.read_text("utf-8-sig")), LayoutTable))
    except (WearerError, ValueError, re.error, RecursionError, OverflowError) as error:
        raise WearerError(f"the layout {path}: {error}") from None


def _create_layout(path: Path, table: LayoutTable) -> Layout:
    def get_choice(key: str, choices: Collection[str]) -> str:
        if (value := str(getattr(table, key))).casefold() not in choices:
            detail = f", not {value!r}" if value else "; it has no default"
            raise ValueError(f"{key} must be one of {', '.join(choices)}{detail}")
        return value.casefold()

    rotation_format = get_choice("rotation", ROTATION_SIZES)
    axes = parse_axes(table.axes)
    sensors = tuple(
        _create_sensor_mapping(name, variant, ROTATION_SIZES[rotation_format])
        for name in _SENSOR_NAMES
        for sensor_table in _to_tuple(getattr(table, name))
        for variant in _list_rotation_variants(name, sensor_table, rotation_format, axes)
    )
    if not sensors:
        raise ValueError(f"it maps no sensor; add a table such as [head]. The sensors are {', '.join(_SENSOR_NAMES)}")
    if len({(bool(sensor.file_patterns), bool(sensor.line_pattern)) for sensor in sensors}) > 1:
        raise ValueError("`file` and `line` must each be set for all sensors or for none")

    is_euler = rotation_format == "euler"
    has_angles = is_euler or any("angular_velocity" in sensor.fields for sensor in sensors)
    has_gaze = any(sensor.name in EYES for sensor in sensors)
    has_lengths = any(sensor.fields.keys() & {"position", "velocity", "distance"} for sensor in sensors)
    conventions = Conventions(
        TIME_UNITS[get_choice("time_unit", TIME_UNITS)],
        LENGTH_UNITS[get_choice("length_unit", LENGTH_UNITS)] if has_lengths else 1.0,
        ANGLE_UNITS[get_choice("angle_unit", ANGLE_UNITS)] if has_angles else 1.0,
        axes,
        rotation_format,
        get_choice("euler_order", ("xyz", "xzy", "yxz", "yzx", "zxy", "zyx")) if is_euler else "",
        get_choice("gaze", ("head", "world", "by-position")) if has_gaze else "head",
        uses_rotators=is_euler and table.axes.casefold() == "unreal",
    )
    if conventions.uses_rotators and conventions.euler_order != "xyz":
        raise ValueError('Unreal\'s rotators need euler_order = "xyz"; for other angles, set axes = "forward right up"')
    eye_rows = None
    for column, (left, right) in (table.eye_rows or {}).items():
        eye_rows = column, left.casefold(), right.casefold()
        if any(sensor.row_filter or sensor.line_pattern for sensor in sensors):
            raise ValueError("`eye_rows` cannot be combined with `rows` or `line`")
    for sensor in sensors:
        if sensor.name == "head" and parse_name(sensor.numeric_columns[0]).is_limb:
            raise ValueError(f"[head] maps {sensor.numeric_columns[0]}, which names another part of the body")
        columns = [table.time, *sensor.numeric_columns, *sensor.text_columns]
        if sensor.line_pattern and (missing := [column for column in columns if column not in sensor.log_columns]):
            raise ValueError(f"the header of [{sensor.name}] lacks {missing[0]}")
        if conventions.gaze_frame == "by-position" and sensor.name in EYES and "position" not in sensor.fields:
            raise ValueError(f'gaze = "by-position" requires a position in [{sensor.name}]')
    strip_pattern = re.compile(table.strip) if table.strip else None
    ignore_patterns = tuple(_expand_templates(table.ignore))
    return Layout(path, table.time, conventions, sensors, ignore_patterns, table.lenient, strip_pattern, eye_rows)


def _list_rotation_variants(
    name: str, table: SensorTable, rotation_format: str, axes: Sequence[tuple[int, int]]
) -> Sequence[SensorTable]:
    """Return the interpretations of the `rotation` in `table`, each as a table with columns in x, y, z order."""
    if not isinstance(table, PoseTable):
        return [table]
    if isinstance(angles := table.rotation, AngleColumns):
        by_axis = sorted(zip(axes, (angles.pitch, angles.yaw, angles.roll), strict=True))
        return [replace(table, rotation=tuple(column for _, column in by_axis))]
    # Unless they are Euler angles, three components of an eye's rotation are its direction.
    count = len(_expand_templates(angles))
    if name in EYES and rotation_format != "euler" and count in (1, 3) and not table.direction:
        return [table] * (count == 1) + [replace(table, rotation=(), direction=angles)]
    return [table]


def _create_sensor_mapping(name: str, table: SensorTable, rotation_size: int) -> SensorMapping:
    pose_count = len(JOINTS) if name in HANDS else 1
    allowed_counts = {
        "position": [3 * pose_count],
        "rotation": [rotation_size * pose_count],
        "direction": [3],
        "up": [3],
        "velocity": [3],
        "angular_velocity": [3],
        "distance": [1],
        "weights": [len(FACE_WEIGHTS), len(FACE_WEIGHTS + TONGUE_WEIGHTS)],
    }
    optional_fields = {"direction", "up", "velocity", "angular_velocity"}
    if name not in HANDS:
        optional_fields |= {"position", "rotation"} if getattr(table, "direction", ()) else {"position"}
    fields = {}
    for field in filter(table.__struct_fields__.__contains__, allowed_counts):
        counts, columns = allowed_counts[field], _expand_templates(getattr(table, field))
        if len(columns) == pose_count < counts[0]:
            columns = [item for column in columns for item in expand_tuple_column(column, counts[0] // pose_count)]
        if len(columns) in counts:
            fields[field] = columns
        elif columns or field not in optional_fields:
            expected = " or ".join(map(str, counts))
            raise ValueError(f"{field} in [{name}] must name {expected} columns, not {len(columns)}")
    if ("velocity" in fields) != ("angular_velocity" in fields):
        raise ValueError(f"[{name}] must have both velocity and angular_velocity, or neither")
    if fields.keys() >= {"rotation", "direction"} or ("up" in fields and "direction" not in fields):
        raise ValueError(f"[{name}] must have either rotation, or direction and optionally up")

    offset = getattr(table, "turn", None)
    if offset is not None and not (len(offset) == 4 and abs(sum(item * item for item in offset) - 1) < 0.01):
        raise ValueError(f"turn in [{name}] must be a unit quaternion, [x, y, z, w], not {list(offset)}")
    row_filter = _parse_column_values(table.rows) if table.rows else None
    column, words = _parse_column_values(table.valid) if isinstance(table.valid, dict) else (table.valid, None)
    line_pattern = re.compile(f"(?:{table.line})(?P<cells>.*)", re.MULTILINE) if table.line else None
    file_patterns, log_columns = tuple(_expand_templates(table.file)), tuple(_expand_templates(table.header))
    return SensorMapping(name, fields, file_patterns, row_filter, column, words, line_pattern, log_columns, offset)


def _parse_column_values(table: Mapping[str, Strings]) -> tuple[str, frozenset[str]]:
    ((column, values),) = table.items()
    return column, frozenset(value.casefold() for value in _to_tuple(values))


def _to_tuple[T](value: OneOrMany[T]) -> tuple[T, ...]:
    return value if isinstance(value, tuple) else (value,)


def _expand_templates(templates: Strings) -> list[str]:
    return [column for template in _to_tuple(templates) for column in expand_braces(template)]
