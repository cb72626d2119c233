"""The append-only file that holds a recording while the daemon writes it. `docs/archive.md` gives the format."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgpack
import numpy as np

from wearer.common.files import open_private_file
from wearer.formats.duration import RecordingClock
from wearer.formats.errors import create_version_error
from wearer_models.core.samples import Samples, expand_columns

_MAGIC = b"WJL1"
_HEADER = struct.Struct("<4sIIdI")
_MAX_ENTRY_ROW_COUNT = 256
"""A damaged entry is lost as a whole, so an entry covers about one second."""
_MAX_BODY_BYTES = 1 << 24


class _EntryHeader(NamedTuple):
    magic: bytes
    body_bytes: int
    row_count: int
    elapsed_s: float
    checksum: int


class JournalWriter:
    """An unbuffered writer: appended samples survive the termination of the process."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "xb", buffering=0, opener=open_private_file)  # noqa: SIM115 - closed by `close`
        self._clock = RecordingClock()
        self._byte_count = 0
        self.sample_count = 0
        self.duration_s = 0.0

    def append_samples(self, samples: Samples) -> None:
        """Append `samples`. On an `OSError`, truncate the file to its last complete entry."""
        for start in range(0, len(samples), _MAX_ENTRY_ROW_COUNT):
            batch = samples[start : start + _MAX_ENTRY_ROW_COUNT]
            body = _encode_body(batch)
            self._clock.convert_timestamps(batch.time)
            header = _HEADER.pack(_MAGIC, len(body), len(batch), self._clock.elapsed_s, zlib.crc32(body))
            try:
                for unwritten in (memoryview(header), memoryview(body)):
                    while unwritten:
                        unwritten = unwritten[self._file.write(unwritten) :]
            except OSError:
                with suppress(OSError):
                    self._file.truncate(self._byte_count)
                raise
            self._byte_count += len(header) + len(body)
            self.sample_count += len(batch)
            self.duration_s = self._clock.elapsed_s

    def close(self) -> None:
        self._file.close()


class JournalReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self.skipped_bytes = 0

    def read_samples(self) -> Iterator[Samples]:
        """Yield each complete, valid entry that was appended since the previous call."""
        with self._path.open("rb") as file:
            for offset, header in _scan_headers(file, self._offset):
                body = file.read(header.body_bytes)
                if zlib.crc32(body) == header.checksum:
                    self.skipped_bytes += offset - self._offset
                    self._offset = file.tell()
                    yield _decode_body(body)

    @property
    def unread_bytes(self) -> int:
        return self._path.stat().st_size - self._offset


def measure_journal(path: Path) -> tuple[int, float]:
    """Return the sample count and the duration in seconds from the headers alone, or zeros if `path` is missing."""
    sample_count, duration_s = 0, 0.0
    with suppress(FileNotFoundError), path.open("rb") as file:
        for _, header in _scan_headers(file, 0):
            sample_count, duration_s = sample_count + header.row_count, header.elapsed_s
    return sample_count, duration_s


def _scan_headers(file: BinaryIO, offset: int) -> Iterator[tuple[int, _EntryHeader]]:
    """Yield the offset and header of each entry from `offset` on, with `file` positioned at its body.

    After an invalid header, resynchronize at the next magic number.
    """
    file_size = os.fstat(file.fileno()).st_size
    while offset + _HEADER.size <= file_size:
        file.seek(offset)
        header = _EntryHeader._make(_HEADER.unpack(file.read(_HEADER.size)))
        if not offset and header.magic[:3] == _MAGIC[:3] and header.magic[3:].isdigit() and header.magic > _MAGIC:
            raise create_version_error(file.name)
        end_offset = offset + _HEADER.size + header.body_bytes
        if header.magic == _MAGIC and header.body_bytes <= _MAX_BODY_BYTES and end_offset <= file_size:
            yield offset, header
            offset = end_offset
        else:
            file.seek(offset + 1)
            chunk = file.read(1 << 20)
            index = chunk.find(_MAGIC)
            offset += 1 + (index if index >= 0 else max(len(chunk) - len(_MAGIC), 0))


def _encode_body(batch: Samples) -> bytes:
    columns = batch.get_tracked_columns()
    body: bytes = msgpack.packb(
        {
            "time": batch.time.astype("<f8", copy=False).tobytes(),
            "columns": np.array(columns, "<u2").tobytes(),
            "values": batch.select_columns(columns).astype("<f4", copy=False).tobytes(),
            "markers": list(batch.markers.items()),
            "seq": None if batch.seq is None else batch.seq.astype("<i8", copy=False).tobytes(),
            "pc_time_ns": None if batch.pc_time_ns is None else batch.pc_time_ns.astype("<i8", copy=False).tobytes(),
        }
    )
    return body


def _decode_body(body: bytes) -> Samples:
    entry = msgpack.unpackb(body)
    time = np.frombuffer(entry["time"], "<f8")
    columns = np.frombuffer(entry["columns"], "<u2").tolist()
    values = expand_columns(np.frombuffer(entry["values"], "<f4").reshape(len(time), len(columns)), columns)
    counters = (None if entry[key] is None else np.frombuffer(entry[key], "<i8") for key in ("seq", "pc_time_ns"))
    return Samples(time, values, dict(entry["markers"]), *counters)
