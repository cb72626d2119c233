"""People, recordings and labels, and their JSON sidecar, from which a lost catalogue is rebuilt.

Each `name=` is a stored key. The Python API returns these objects, so their attribute names are public too.
"""

import json
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import Literal

from msgspec import Struct, convert, field, to_builtins

from wearer.common.text import normalize_text
from wearer.formats.errors import create_version_error

SIDECAR_VERSION = 1
ROLES = ("enrol", "test")

type RowRange = tuple[int, int]
"""The first row, and the row after the last."""
type RecordingForm = Literal["open", "journal", "table", "damaged"]
"""Where the samples are: in a journal that the daemon is writing, a closed journal, a table, or quarantine."""


class Person(Struct, frozen=True):
    id: str = field(name="id")
    """Random, so that models and logs can refer to the person without storing the name."""
    name: str = field(name="name")


class Label(Struct, frozen=True):
    """Assigns the rows from `start` up to, but not including, `stop` to `person`."""

    person: Person = field(name="person")
    start: int = field(name="start")
    stop: int = field(name="stop")
    start_s: float = field(name="start_s")
    stop_s: float = field(name="stop_s")

    @property
    def rows(self) -> RowRange:
        return self.start, self.stop


class RecordingDetails(Struct, frozen=True):
    app: str | None = field(default=None, name="app")
    role: str | None = field(default=None, name="role")
    setting: str | None = field(default=None, name="setting")
    dominant_hand: str | None = field(default=None, name="dominant_hand")
    source: str | None = field(default=None, name="source")
    source_version: str | None = field(default=None, name="source_version")


class Recording(Struct, frozen=True):
    id: str = field(name="id")
    started: str = field(name="started")
    """The time of recording or import, in ISO 8601."""
    form: RecordingForm = field(name="form")
    details: RecordingDetails = field(default=RecordingDetails(), name="details")
    samples: int = field(default=0, name="samples")
    seconds: float = field(default=0.0, name="seconds")
    digest: str | None = field(default=None, name="digest")
    enrolment: str | None = field(default=None, name="enrolment")
    """The id of the run of `wearer enroll` that made this recording."""
    labels: tuple[Label, ...] = field(default=(), name="labels")

    @property
    def people(self) -> list[Person]:
        return list(dict.fromkeys(label.person for label in self.labels))

    @property
    def user(self) -> str | None:
        """The wearer's name, if the labels name exactly one person."""
        return self.people[0].name if len(self.people) == 1 else None

    def get_ranges_outside(self, ranges: Iterable[RowRange]) -> list[RowRange]:
        """Return the complement of `ranges`, which must not overlap, in the rows of this recording."""
        edges = [0, *(row for rows in sorted(ranges) for row in rows), self.samples]
        return [(start, stop) for start, stop in batched(edges, 2, strict=True) if start < stop]


class LabeledSegment(Struct, frozen=True):
    recording: Recording
    label: Label


class HistoryEntry(Struct, frozen=True):
    """An interval in which one person wore the headset, according to the model. It is never used as a label."""

    id: str
    person_id: str | None
    """None for a wearer who was not identified."""
    start: str
    end: str
    """Like `start`, a result of `get_timestamp`."""
    seconds: float
    """The duration in stream time."""
    app: str | None = None
    recording_id: str | None = None
    offset_s: float | None = None
    """The stream time from the first sample of the recording to the start of the interval, if known."""


def generate_id() -> str:
    """Return an id for a recording or a model: the local time and six random hexadecimal digits."""
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def get_timestamp(posix_time: float | None = None) -> str:
    """Return `posix_time` (by default the current time) in ISO 8601 and UTC."""
    moment = datetime.now(UTC) if posix_time is None else datetime.fromtimestamp(posix_time, UTC)
    return moment.isoformat(timespec="microseconds")


def create_person(name: str) -> Person:
    """Return a person with a new id and the normalized `name`. Nothing is stored."""
    return Person(f"person-{secrets.token_hex(4)}", normalize_text(name, "a name"))


def encode_sidecar(recording: Recording) -> bytes:
    return json.dumps({"version": SIDECAR_VERSION, **to_builtins(recording)}, ensure_ascii=False, indent=1).encode()


def read_sidecar(path: Path) -> Recording | None:
    """Return the recording in the sidecar `path`, or None if that file is missing, invalid or has another id."""
    try:
        document = json.loads(path.read_bytes())
        if document["id"] != path.stem or "form" not in document:
            return None
        if document["version"] > SIDECAR_VERSION:
            raise create_version_error(path)
        return convert(document, Recording)
    except FileNotFoundError, IsADirectoryError, RecursionError, ValueError, KeyError, TypeError:
        return None
