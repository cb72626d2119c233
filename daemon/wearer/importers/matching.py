"""Selects the layout that matches a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wearer.formats.tables import COLUMN_TYPES
from wearer.importers.header import Header, normalize_column, open_text, read_chunks, read_header_candidates
from wearer.importers.layouts import Layout, SensorMapping
from wearer.importers.names import SensorFileName, parse_file_name, parse_name
from wearer.importers.patterns import match_file_stem
from wearer_models.core.channels import CHANNELS
from wearer_models.core.errors import WearerError

_TABLE_COLUMNS = frozenset(map(normalize_column, COLUMN_TYPES))


@dataclass(frozen=True)
class MatchedFile:
    """A logger's file, its layout, and the sensors that it contains."""

    path: Path
    layout: Layout
    sensors: tuple[SensorMapping, ...]
    header: Header | None
    """None for a log."""
    group_key: str | None = None
    """If each sensor has its own file, the part of the stem that the files of one recording share."""

    def parse_head_file_name(self) -> SensorFileName | None:
        """Return the sensor that the file's name denotes, if the layout reads unnamed columns of it as the head."""
        sensor, *others = self.sensors
        if sensor.name != "head" or others or sensor.file_patterns or sensor.row_filter or sensor.line_pattern:
            return None
        return None if "head" in parse_name(sensor.numeric_columns[0]).meanings else parse_file_name(self.path)


@dataclass(frozen=True)
class UnmatchedFile:
    """A file that matches no layout."""

    path: Path
    header: Header | None
    """The most likely header candidate."""
    mismatch: str | None = None
    """The reason why the closest layout does not match."""


def detect_format(path: Path, layouts: Sequence[Layout]) -> MatchedFile | Header | UnmatchedFile:
    """Match the text file at `path` against `layouts`. A `Header` result means that it is a recording table."""
    headers: list[Header] = []
    mismatches: list[tuple[int, str]] = []
    for header in read_header_candidates(path):
        headers.append(header)
        results = [_match_layout(path, header, layout, mismatches) for layout in layouts if not layout.line_patterns]
        if matches := [match for match in results if match]:
            return _select_best_match(matches)
        if _is_recording_table(header):
            return header
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    log_layouts = [layout for layout in layouts if layout.line_patterns and not (is_csv and layout.is_builtin)]
    if match := _match_log(path, log_layouts):
        return match
    candidates = [header for header in headers if not header.preceding_data_line]
    widest_header = max(candidates, key=lambda header: sum(map(bool, header.names)), default=None)
    return UnmatchedFile(path, widest_header, max(mismatches)[1] if mismatches else None)


def _is_recording_table(header: Header) -> bool:
    # `time_s` alone is not sufficient: a logger's "Time (s)" normalizes to the same name.
    names = header.column_indexes.keys() - {""}
    return "time_s" in header and (names <= _TABLE_COLUMNS or any(channel in header for channel in CHANNELS[::-1]))


def _match_layout(path: Path, header: Header, layout: Layout, mismatches: list[tuple[int, str]]) -> MatchedFile | None:
    """Match `header` against `layout`. For a partial match, append `(score, reason)` to `mismatches`."""
    missing = [column for column in (layout.time_column, *(layout.eye_rows or ())[:1]) if column not in header]
    if layout.is_builtin and missing:
        return None
    sensors, matched_count, group_key = [], 0, None
    stem_keys = [match_file_stem(path, sensor.file_patterns) for sensor in layout.sensors]
    has_sensor_stem = any(key is not None for key in stem_keys)
    candidates = [
        (sensor, stem_key, [column for column in sensor.numeric_columns if column not in header])
        for sensor, stem_key in zip(layout.sensors, stem_keys, strict=True)
        if stem_key is not None or not has_sensor_stem
    ]
    complete_names = {sensor.name for sensor, _, absent in candidates if not absent}
    for sensor, stem_key, absent in candidates:
        if len(absent) == len(sensor.numeric_columns) or (absent and sensor.name in complete_names):
            continue
        sensors.append(sensor)
        group_key = stem_key if group_key is None else group_key
        matched_count += len(sensor.numeric_columns) - len(absent)
        missing += absent + [column for column in sensor.text_columns if column not in header]
    if not sensors:
        return None

    w_columns = [sensor.fields["rotation"][0][:-1] + "w" for sensor in sensors if "rotation" in sensor.fields]
    if missing:
        cause = f"it lacks {', '.join(list(dict.fromkeys(missing))[:6])}"
    elif layout.sensors[0].file_patterns and not has_sensor_stem:
        patterns = ", ".join(dict.fromkeys(sensor.file_patterns[0] for sensor in sensors))
        cause = f"its file name matches no sensor's pattern ({patterns})"
    elif layout.conventions.rotation_format == "euler" and (present := [name for name in w_columns if name in header]):
        cause = f"it has {present[0]}, so its rotations are quaternions and not Euler angles"
    else:
        return MatchedFile(path, layout, tuple(sensors), header, group_key)
    if matched_count > len(missing) or not layout.is_builtin:
        mismatches.append((matched_count - len(missing), f"it is close to the layout {layout.name}, but {cause}"))
    return None


def _select_best_match(matches: list[MatchedFile]) -> MatchedFile:
    """Prefer a user's layout to a built-in one, then the layout that reads more columns. A tie is an error."""

    def get_rank(match: MatchedFile) -> tuple[bool, int]:
        return not match.layout.is_builtin, sum(len(sensor.numeric_columns) for sensor in match.sensors)

    best, *others = sorted(matches, key=get_rank, reverse=True)
    if others and get_rank(others[0]) == get_rank(best):
        names = f"{best.layout.name} and {others[0].layout.name}"
        raise WearerError(f"{best.path} matches both the layouts {names}; choose one with --layout")
    return best


def _match_log(path: Path, layouts: list[Layout]) -> MatchedFile | None:
    # The first sensor line can be anywhere in a system log.
    with open_text(path) as file:
        for text in read_chunks(file) if layouts else ():
            if matches := [layout for layout in layouts for pattern in layout.line_patterns if pattern.search(text)]:
                best = max(matches, key=matches.count)
                return MatchedFile(path, best, best.sensors, None)
    return None
