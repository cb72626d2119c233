"""Resolves a command's SOURCE argument, which is a path or a recording's id."""

from collections.abc import Iterator
from pathlib import Path

from wearer.formats.records import Recording
from wearer.storage.archive import Archive
from wearer_models.core.samples import Samples
lazy from wearer.importers.reader import read_samples


def find_source_recording(archive: Archive, source: str) -> Recording | None:
    """Return the recording that `source` names by its id or by its file in the archive, or None for another path."""
    path = Path(source)
    if path.resolve().parent == archive.home.recordings.resolve() and (recording := archive.find_recording(path.stem)):
        return recording
    return None if path.suffix or path.exists() else archive.get_recording(source)


def read_source(archive: Archive, source: str) -> Iterator[Samples]:
    """Return the batches of the recording or the file `source`. Warnings go to `archive.warn`."""
    if recording := find_source_recording(archive, source):
        return archive.read_samples(recording)
    return read_samples(Path(source), archive.home.layouts, archive.warn)
