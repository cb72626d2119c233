"""The cache of features for row ranges of recordings. Transactions invalidate it."""

import hashlib
import sqlite3
from contextlib import suppress

from wearer.formats.errors import DamagedFileError
from wearer.formats.npz import read_arrays, write_arrays
from wearer.formats.records import Recording, RowRange
from wearer.storage.archive import Archive
from wearer_models.core.features import Features
from wearer_models.core.protocols import Recipe
from wearer_models.recipes.pipeline import extract_features


def load_features(archive: Archive, recipe: Recipe, recording: Recording, rows: RowRange) -> Features:
    """Return the features of `rows` as a separate stream. Compute and cache them on a miss or a damaged entry."""
    # A cut changes `samples`, so an entry whose deletion is pending is not read for the remaining rows.
    key = hashlib.sha256(f"{recipe.feature_key} {rows} {recording.samples}".encode()).hexdigest()[:16]
    path = archive.home.get_feature_directory(recording.id) / f"{key}.npz"
    with suppress(FileNotFoundError, DamagedFileError):
        return Features.from_arrays(read_arrays(path))
    features = extract_features(recipe, archive.read_samples(recording, *rows))
    # The write lock orders the write against a concurrent deletion or cut. A failed write only costs time later.
    with suppress(OSError, sqlite3.OperationalError), archive.begin_transaction():
        if (current := archive.find_recording(recording.id)) and current.samples == recording.samples:
            with archive.home.write_file(path) as file:
                write_arrays(file, features.to_arrays())
    return features
