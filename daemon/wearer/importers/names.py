"""Infers devices and quantities from the words in column names and file names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

_VOCABULARY = {
    "head": "head hmd headset camera cam centereye",
    "hand": "hand controller ctrl touch saber",
    "eye": "eye gaze",
    "left": "left l",
    "right": "right r",
    "center": "center centre",
    "position": "position pos location loc translation origin p t",
    "rotation": "rotation rot quaternion quat orientation orient ori euler angles angle q",
    "direction": "forward fwd direction dir",
    "valid": "valid validity tracked status",
    "joint": "wrist palm thumb index middle ring little pinky finger tip bone joint",
    "limb": "foot feet ankle knee leg hip waist pelvis chest torso spine elbow arm shoulder",
    "other": "velocity vel v acceleration accel acc angular gyro speed force scale delta offset hit target point up",
    "filler": "anchor world global unit main vr xr ovr player user transform device pose data log is m cm mm deg rad",
}
_MEANINGS = {word: meaning for meaning, words in _VOCABULARY.items() for word in words.split()}
_WORD = re.compile("|".join(sorted(_MEANINGS, key=len, reverse=True)))
_TOKEN = re.compile(r"(?<![A-Za-z])[A-Za-z][0-9]+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_]+")
_COMPONENT = re.compile(r"pitch|yaw|roll|[xyzw]|(?<![0-9])[0-3](?![0-9])", re.IGNORECASE)
_TUPLE_COMPONENT = re.compile(r"(.*)\[1 of ([34])\]", re.DOTALL)
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class ParsedName:
    meanings: frozenset[str]
    """The keys of `_VOCABULARY` whose words the name contains."""
    unknown_word_count: int

    @property
    def sensor(self) -> str | None:
        """The sensor that the name denotes: "" if it mentions no object, and None if it is another or unclear."""
        meanings, sides = self.meanings, self.meanings & {"left", "right"}
        if meanings & {"joint", "limb", "other"} or len(sides) > 1:
            return None
        side = min(sides, default=None)
        if meanings >= {"center", "eye"} or ("head" in meanings and not meanings & {"eye", "hand"}):
            return None if side else "head"
        if "eye" in meanings:
            return side and f"{side}_eye"
        if "hand" in meanings:
            return side
        return None if self.unknown_word_count else side or ""

    @property
    def is_limb(self) -> bool:
        """Whether the name denotes a body part or a controller, and does not mention the head."""
        return bool(self.meanings & {"hand", "joint", "limb"}) and "head" not in self.meanings


@dataclass(frozen=True)
class VectorColumns:
    """The columns of one vector."""

    reference: str | dict[str, str]
    """The value that selects them in a layout."""
    size: int
    name: ParsedName

    @property
    def field(self) -> str | None:
        """The layout key that the columns fill, or None if it is unclear."""
        fields = self.name.meanings & {"position", "rotation", "direction"}
        if self.size == 4 or isinstance(self.reference, dict):
            return "rotation" if fields <= {"rotation"} else None
        if not fields:
            return None if "eye" in self.name.meanings and self.name.sensor != "head" else "position"
        return min(fields) if len(fields) == 1 else None


@dataclass(frozen=True)
class SensorFileName:
    sensor: str
    text: str
    """The part of the file name that denotes `sensor`."""
    group_key: tuple[Path, str]
    """The directory and the rest of the name, which the files of one recording share."""


def _find_meanings(token: str) -> list[str]:
    """Return the meanings of the words that `token` concatenates, or an empty list if any part is unknown."""
    words = _WORD.findall(token := token.lower())
    return [_MEANINGS[word] for word in words] if "".join(words) == token else []


def parse_name(name: str) -> ParsedName:
    tokens = [_find_meanings(token) for token in _TOKEN.findall(name[:_MAX_NAME_LENGTH])]
    return ParsedName(frozenset(meaning for meanings in tokens for meaning in meanings), tokens.count([]))


def parse_file_name(path: Path) -> SensorFileName | None:
    """Return the sensor that the name of `path` denotes, if any."""
    stem = path.stem
    for is_known, group in groupby(_TOKEN.finditer(stem), lambda token: bool(_find_meanings(token[0]))):
        tokens = list(group)
        text = stem[tokens[0].start() : tokens[-1].end()]
        if is_known and (sensor := parse_name(text).sensor):
            return SensorFileName(sensor, text, (path.parent, stem.replace(text, "", 1).casefold()))
    return None


def find_vector_columns(names: Iterable[str]) -> list[VectorColumns]:
    """Return the vectors in the columns `names`: tuples, and names that differ in one component such as x or yaw."""
    vectors = []
    groups: dict[tuple[str, str], dict[str, str]] = {}
    for name in filter(lambda name: len(name) <= _MAX_NAME_LENGTH, names):
        if match := _TUPLE_COMPONENT.fullmatch(name):
            vectors.append(VectorColumns(match[1], int(match[2]), parse_name(match[1])))
        elif not re.search(r"\[\d+ of \d+\]$", name):
            for match in _COMPONENT.finditer(name):
                groups.setdefault((name[: match.start()], name[match.end() :]), {})[match[0].lower()] = match[0]
    for (prefix, suffix), components in groups.items():
        # In head_rx, r abbreviates rotation. In HandR_x, it abbreviates right.
        parsed = parse_name(re.sub(r"(?<![A-Za-z])[Rr]$", "rot", prefix) + f" {suffix}")
        if components.keys() >= {"pitch", "yaw", "roll"}:
            columns = {key: prefix + components[key] + suffix for key in ("pitch", "yaw", "roll")}
            vectors.append(VectorColumns(columns, 3, parsed))
        # The order of a numbered quaternion's components is unknown.
        is_numbered_position = components.keys() == set("012") and "position" in parsed.meanings
        keys = "xyzw" if components.keys() >= set("xyz") else "012" * is_numbered_position
        if letters := [components[key] for key in keys if key in components]:
            vectors.append(VectorColumns(f"{prefix}{{{','.join(letters)}}}{suffix}", len(letters), parsed))
    return vectors
