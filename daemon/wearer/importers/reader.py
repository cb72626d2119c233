"""Reads a path that contains exactly one recording."""

from collections.abc import Iterator
from pathlib import Path

from wearer.common.progress import MessageCallback
from wearer_models.core.errors import WearerError
lazy from wearer.importers.discovery import discover_sources
lazy from wearer.importers.layouts import load_layouts
lazy from wearer.importers.sources import TableSource
lazy from wearer_models.core.samples import Samples


def read_samples(path: Path, layout_directory: Path, on_message: MessageCallback) -> Iterator[Samples]:
    """Read the recording at `path`: a table, a logger's file, or a directory with one file per sensor.

    Layouts in `layout_directory` take precedence over the built-in ones. `on_message` receives warnings and progress.
    """
    if path.suffix.lower() == ".parquet":
        return TableSource(path).read_batches(on_message)
    result = discover_sources([path], load_layouts(layout_directory))
    if result.errors:
        raise WearerError(result.errors[0])
    if len(result.sources) == 1 and isinstance(result.sources[0], TableSource):
        return result.sources[0].read_batches(on_message)
    recordings = result.sources[0].read_recordings(on_message) if len(result.sources) == 1 else []
    if len(recordings) != 1:
        raise WearerError(
            f"{path} contains {len(recordings) or len(result.sources)} recordings, expected 1; "
            "`wearer import` stores each of them, and `wearer export` writes one as a table"
        )
    return recordings[0]
