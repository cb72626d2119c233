"""Imports many recordings into the archive. An invalid file does not stop the others."""

import errno
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wearer.common.progress import ProgressReporter
from wearer.formats.records import RecordingDetails
from wearer.importers.discovery import DiscoveryResult, discover_sources, format_file_error
from wearer.importers.layouts import Layout
from wearer.importers.manifest import ManifestEntry, parse_role
from wearer.importers.patterns import LABEL_NAMES, PathPattern
from wearer.importers.progress import track_batches
from wearer.importers.sources import Source
from wearer.storage.archive import Archive
from wearer_models.core.errors import WearerError

type Labels = Mapping[str, str | None]


@dataclass(frozen=True)
class ImportResult:
    """One recording that was read."""

    source: Source
    user: str | None
    app: str | None
    sample_count: int
    recording_id: str | None = None
    """None in a dry run."""
    is_new: bool = True
    """False if the archive already contained the samples."""


@dataclass
class BatchImporter:
    """Collects sources, then imports them. Labels come from the manifest, else `pattern`, else `default_labels`."""

    layouts: Sequence[Layout]
    default_labels: Labels
    pattern: PathPattern | None
    progress: ProgressReporter
    is_strict: bool = True
    """If false, implausible recordings are stored as they are, with a warning."""
    discoveries: list[tuple[DiscoveryResult, Labels]] = field(default_factory=list)
    """The result of each search, with the labels of its manifest rows."""

    def add_paths(self, paths: Sequence[Path], labels: Labels | None = None) -> None:
        """Add the sources under `paths`, with `labels` overriding all other labels."""
        self.discoveries.append((discover_sources(paths, self.layouts), labels or {}))

    def add_manifest(self, entries: Sequence[ManifestEntry]) -> None:
        """Add `entries`. Those with equal labels are searched together, as they may be one recording's sensor files."""
        groups: dict[tuple[tuple[str, str], ...], list[Path]] = {}
        for entry in entries:
            labels = tuple((name, value) for name in LABEL_NAMES if (value := getattr(entry, name)))
            groups.setdefault(labels, []).append(entry.file)
        for labels, paths in groups.items():
            self.add_paths(paths, dict(labels))

    def import_recordings(self, archive: Archive | None) -> Iterator[ImportResult | WearerError]:
        """Store each recording in `archive`, or only read it if `archive` is None.

        Yield a result per recording and an error per failed source. A full disk raises `OSError`.
        """
        yield from (WearerError(message) for discovery, _ in self.discoveries for message in discovery.errors)
        jobs = [(source, labels) for discovery, labels in self.discoveries for source in discovery.sources]
        for source, labels in self.progress.track_items(jobs, "Importing") if len(jobs) > 1 else jobs:
            try:
                yield from self._import_source(source, labels, archive)
            except MemoryError:
                yield WearerError(f"{source}: there is not enough memory to read it")
            except (WearerError, OSError) as error:
                if getattr(error, "errno", None) == errno.ENOSPC:
                    raise
                message = format_file_error(error)
                yield WearerError(message if str(source.path.parent) in message else f"{source}: {message}")

    def _import_source(self, source: Source, overrides: Labels, archive: Archive | None) -> Iterator[ImportResult]:
        path_labels = self.pattern.extract_labels(source.path) if self.pattern else {}
        labels = {**self.default_labels, **path_labels, **overrides}
        if role := labels.get("role"):
            labels["role"] = parse_role(role)
        user = labels.pop("user", None)
        details = RecordingDetails(**labels, source=f"import:{source.format_name}")
        for batches in source.read_recordings(self.progress.report_message, self.is_strict):
            if archive is None:
                yield ImportResult(source, user, details.app, sum(map(len, batches)))
                continue
            batches = track_batches(batches, f"Storing {source.path}", self.progress.report_message)
            stored, is_new = archive.add_recording(batches, user, details)
            yield ImportResult(source, user or stored.user, stored.details.app, stored.samples, stored.id, is_new)
