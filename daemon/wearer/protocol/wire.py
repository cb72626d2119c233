"""The codec for messages from publishers to the daemon. `docs/wire.md` specifies the format."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from wearer.common.text import MAX_TEXT_LENGTH
from wearer_models.core.channels import PARTS
from wearer_models.core.samples import MAX_TIME_S, Samples, create_untracked_values, expand_columns

WIRE_VERSION = 1
MAX_MESSAGE_BYTES = 8192
_STREAM_ID_PATTERN = re.compile(r"[A-Za-z0-9._-]{1,64}")

type RejectionKind = Literal[
    "malformed",
    "oversized",
    "multipart",
    "wrong_version",
    "too_many_streams",
    "other_account",
    "wrong_time_unit",
    "too_fast",
]
type _Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
type _Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]


class InvalidMessageError(Exception):
    """A message that the daemon drops, and counts under `kind`."""

    def __init__(self, cause: str, kind: RejectionKind = "malformed") -> None:
        super().__init__(cause)
        self.kind = kind


class StreamDescription(NamedTuple):
    """The optional keys of a `start` message."""

    source: str | None = None
    source_version: str | None = None
    replay_of: str | None = None
    app: str | None = None
    live: bool | None = None

    @property
    def is_live(self) -> bool:
        """Whether the stream triggers actions and adds history."""
        return self.replay_of is None if self.live is None else self.live


class _VersionHeader(Struct, gc=False, omit_defaults=True, rename={"version": "v", "stream_id": "stream"}):
    """The one key that all wire versions share."""

    version: int


class _StreamMessage(_VersionHeader, tag_field="type", kw_only=True):
    stream_id: str
    source: _Text | None = None
    source_version: _Text | None = None
    replay_of: _Text | None = None
    app: _Text | None = None
    live: bool | None = None


class StartMessage(_StreamMessage, tag="start"):
    """Describes a stream."""


class SampleMessage(_StreamMessage, tag="sample"):
    """One sample. `data` holds the little-endian float32 values of the parts whose bits are set in `parts`."""

    seq: _Count
    time: Annotated[float, Meta(ge=-MAX_TIME_S, le=MAX_TIME_S)]
    pc_ns: _Count
    parts: Annotated[int, Meta(ge=0, lt=2 ** len(PARTS))]
    data: bytes
    marker: _Text | None = None
    lost: bool | int | None = None


class EndMessage(_StreamMessage, tag="end"):
    """Ends a stream. `seq` is the sequence number that the next sample would have had."""

    seq: _Count


type Message = StartMessage | SampleMessage | EndMessage

_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


@lru_cache(maxsize=64)
def _get_columns(parts: int) -> list[int]:
    """Return the column indices of the parts whose bits are set in `parts`."""
    return [c for p in PARTS.values() if parts & p.bit_mask for c in range(p.columns.start, p.columns.stop)]


def _compute_data_sizes() -> list[int]:
    """Return the size of `data` in bytes, indexed by the bit mask `parts`."""
    sizes = [0]
    for part in PARTS.values():
        sizes += [size + 4 * len(part.channels) for size in sizes]
    return sizes


_DATA_SIZES = _compute_data_sizes()


def decode_message(frame: bytes | memoryview) -> Message:
    """Decode and validate `frame`, or raise `InvalidMessageError`. The result does not reference `frame`."""
    try:
        try:
            message = _DECODER.decode(frame)
        except msgspec.ValidationError as error:
            # Another wire version may have another schema, and must not be reported as malformed.
            _check_version(msgspec.msgpack.decode(frame, type=_VersionHeader))
            if re.fullmatch(r"Expected `float` <= .* - at `\$\.time`", str(error)):
                cause = f"its `time` exceeds {MAX_TIME_S:g}, so the time unit seems to be milliseconds or smaller"
                raise InvalidMessageError(f"{cause}; send seconds", "wrong_time_unit") from None
            raise
    except (ValueError, RecursionError) as error:
        raise InvalidMessageError(f"it is not a valid msgpack message: {error!s:.200}") from None
    _check_version(message)
    if type(message) is SampleMessage and len(message.data) != (size := _DATA_SIZES[message.parts]):
        raise InvalidMessageError(f"data has {len(message.data)} bytes, but parts={message.parts} needs {size} bytes")
    return message


def _check_version(header: _VersionHeader) -> None:
    if header.version != WIRE_VERSION:
        raise InvalidMessageError(f"its wire version is {header.version}, not {WIRE_VERSION}", "wrong_version")


def parse_description(message: Message) -> StreamDescription:
    """Validate the stream id of a `start` message or of a stream's first message, and return its description."""
    if not _STREAM_ID_PATTERN.fullmatch(message.stream_id):
        raise InvalidMessageError("stream is not 1 to 64 letters, digits, dots, dashes and underscores")
    app = " ".join((message.app or "").split())
    texts = (text or None for text in (message.source, message.source_version, message.replay_of, app))
    return StreamDescription._make((*texts, message.live))


def assemble_samples(messages: Sequence[SampleMessage]) -> Samples:
    """Convert at least one message to `Samples`, with one row for each."""
    masks = [message.parts for message in messages]
    if len(distinct_masks := set(masks)) == 1:
        values = _unpack_values(messages)
    else:
        values = create_untracked_values(len(messages))
        for mask in distinct_masks:
            rows = [row for row, row_mask in enumerate(masks) if row_mask == mask]
            values[rows] = _unpack_values([messages[row] for row in rows])
    return Samples(
        np.array([message.time for message in messages], np.float64),
        values,
        {row: message.marker for row, message in enumerate(messages) if message.marker},
        np.array([message.seq for message in messages], np.int64),
        np.array([message.pc_ns for message in messages], np.int64),
    )


def _unpack_values(messages: Sequence[SampleMessage]) -> NDArray[np.float32]:
    """Return the full-width rows of `messages`, which all have the same `parts`."""
    columns = _get_columns(messages[0].parts)
    data = np.frombuffer(b"".join([message.data for message in messages]), "<f4")
    return expand_columns(data.reshape(len(messages), len(columns)), columns)


class Encoder:
    """Encodes the messages of one stream. `seq` is the sequence number of the next sample."""

    def __init__(self, stream_id: str, description: StreamDescription) -> None:
        self._encode = msgspec.msgpack.Encoder().encode
        self._stream_id = stream_id
        self.description = description
        self.seq = 0

    def encode_start(self) -> bytes:
        return self._encode(StartMessage(WIRE_VERSION, stream_id=self._stream_id, **self.description._asdict()))

    def encode_end(self) -> bytes:
        return self._encode(EndMessage(WIRE_VERSION, self.seq, stream_id=self._stream_id))

    def encode_samples(self, samples: Samples, pc_times_ns: Iterable[int] | None = None) -> Iterator[bytes]:
        """Yield one frame for each row of `samples`, without the parts that are entirely NaN.

        One item of `pc_times_ns` is consumed just before each frame. The default is the current time.
        """
        get_pc_time_ns = time.time_ns if pc_times_ns is None else iter(pc_times_ns).__next__
        part_starts = [part.columns.start for part in PARTS.values()]
        is_absent = np.logical_and.reduceat(np.isnan(samples.values), part_starts, axis=1)
        masks = ~is_absent @ np.array([part.bit_mask for part in PARTS.values()])
        times_s = samples.time.tolist()
        message = SampleMessage(WIRE_VERSION, 0, 0.0, 0, 0, b"", stream_id=self._stream_id)
        # A daemon that starts during a replay must know from its first sample not to archive the stream again.
        message.replay_of, message.live = self.description.replay_of, self.description.live
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(masks)) + 1).tolist(), len(samples)]):
            message.parts = int(masks[start])
            data = np.ascontiguousarray(samples[start:stop].select_columns(_get_columns(message.parts)), "<f4")
            for row in range(start, stop):
                message.seq, message.time, message.pc_ns = self.seq, times_s[row], get_pc_time_ns()
                message.data, message.marker = data[row - start].tobytes(), samples.markers.get(row)
                self.seq += 1
                yield self._encode(message)
