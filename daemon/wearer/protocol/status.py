"""The messages of the control socket: commands, and the daemon's status, which is the reply to each of them."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from wearer.protocol.events import PUBLIC_KEYS, BlockEvent, VoteEvent

type CommandName = Literal["status", "refresh", "split"]


class ConnectionInfo(Struct, frozen=True):
    """The content of `daemon.json`: the daemon's three addresses and its CURVE key pair."""

    pid: int
    listen: str
    events: str
    commands: str
    public_key: str
    secret_key: str


class Command(Struct, frozen=True, rename={"name": "command", "stream_id": "stream", "enrollment_id": "enrolment"}):
    """A request that applies to the stream `stream_id`, or to all streams if that is None.

    `refresh` reloads the active model, the names and the pause flag. `split` closes the open recordings.
    `enrollment_id` tags the recordings from now on; None clears the tag, and UNSET leaves it unchanged.
    """

    name: CommandName
    stream_id: str | None = None
    enrollment_id: str | UnsetType | None = UNSET


class ModelStatus(Struct, frozen=True):
    """The loaded model. `people` holds names, and `sources` the versions of each source in its training data."""

    id: str
    recipe: str
    people: list[str]
    sources: dict[str, list[str]]


class StreamStatus(Struct, frozen=True, rename=PUBLIC_KEYS):
    """An open stream. `block` and `vote` are its latest events, with names.

    The current wearer's interval starts `interval_start_s` into the stream, `interval_offset_s` into the recording.
    """

    stream_id: str
    source: str | None
    source_version: str | None
    recording_id: str | None
    app: str | None
    duration_s: float = field(name="seconds")
    silent_s: float
    sample_count: int
    dropped_count: int
    upstream_gap_count: int = field(name="upstream_gaps")
    rates_hz: dict[str, float] = field(name="rates")
    frozen_groups: list[str] = field(name="frozen")
    block: BlockEvent | None
    vote: VoteEvent | None
    interval_start_s: float | None = None
    interval_offset_s: float | None = None


class DaemonStatus(Struct, frozen=True):
    """`rejected` counts the dropped messages by kind. `streams` omits those without usable samples.

    `archive_full` is true at `max_archive_gb`, where `recording_problem` stays None because enrollment continues.
    `dropped` counts what the daemon's own queues dropped: `log_events`, `actions`, and `samples` for the archive.
    """

    pid: int
    listen: str
    paused: bool
    record: bool
    recording_problem: str | None
    model: ModelStatus | None
    rejected: dict[str, int]
    streams: list[StreamStatus]
    archive_full: bool = False
    dropped: dict[str, int] = {}
