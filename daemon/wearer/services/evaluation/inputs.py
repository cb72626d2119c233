"""The inputs of a study: the rows of a manifest, or the labeled segments of the archive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from wearer.common.home import Home
from wearer.common.progress import MessageCallback, log_warning
from wearer.formats.records import Recording, RecordingDetails, RowRange
from wearer.importers.manifest import ManifestEntry, read_manifest
from wearer.importers.reader import read_samples
from wearer.services.evaluation.cache import compute_digest
from wearer.storage.archive import Archive
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples


@dataclass(frozen=True)
class StudyInput:
    """One contiguous segment of one person. It is picklable, so that a worker process can read the samples."""

    user: str
    details: RecordingDetails
    recording_key: str
    """Equal for segments of one recording."""
    fingerprint: str
    """Equal for equal samples."""
    read_samples: Callable[[], Iterator[Samples]]
    is_from_other_dataset: bool = False


def list_manifest_inputs(home: Home, manifest: Path, warn: MessageCallback) -> list[StudyInput]:
    # The user's layouts determine how a logger's file is parsed, so they are part of the fingerprint.
    layouts_digest = compute_digest(home.layouts) if home.layouts.is_dir() else ""
    inputs, entries_by_digest = [], dict[str, ManifestEntry]()
    for entry in read_manifest(manifest):
        digest = compute_digest(entry.file)
        if (first := entries_by_digest.setdefault(digest, entry)) is not entry:
            cause = f"{manifest} lists the same recording twice, as {first.file} and {entry.file}"
            if entry.role is None or (entry.user, entry.role) != (first.user, first.role):
                raise WearerError(f"{cause}, so a model could be tested on its training data; remove one row")
            warn(f"{cause}; the second is left out")
            continue
        details = RecordingDetails(entry.app, entry.role, entry.setting, entry.dominant_hand)
        reader = partial(read_samples, entry.file.absolute(), home.layouts, log_warning)
        inputs.append(StudyInput(entry.user, details, digest, digest + layouts_digest, reader))
    return inputs


def list_other_inputs(
    home: Home, manifest: Path, inputs: Sequence[StudyInput], warn: MessageCallback
) -> list[StudyInput]:
    """Return the inputs of a second dataset, whose people are distinct from those of `inputs` whatever their names."""
    others = list_manifest_inputs(home, manifest, warn)
    if {item.fingerprint for item in inputs} & {item.fingerprint for item in others}:
        raise WearerError(f"{manifest} lists recordings of the first dataset; --other needs other people's recordings")
    return [replace(item, user=f"{item.user} (--other)", is_from_other_dataset=True) for item in others]


def list_archive_inputs(home: Home, warn: MessageCallback) -> list[StudyInput]:
    with Archive(home, warn) as archive:
        segments = archive.list_segments()
    if not segments:
        raise WearerError("the archive has no labelled recordings; import some with a user, or pass --manifest")
    inputs = []
    for segment in segments:
        recording, user, rows = segment.recording, segment.label.person.name, segment.label.rows
        reader = partial(_read_archived_samples, home, recording, rows)
        inputs.append(StudyInput(user, recording.details, recording.id, f"{recording.id} {rows}", reader))
    return inputs


def _read_archived_samples(home: Home, recording: Recording, rows: RowRange) -> Iterator[Samples]:
    with Archive(home) as archive:
        yield from archive.read_samples(recording, *rows)
