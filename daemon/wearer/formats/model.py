"""The model file: a recipe's arrays, and JSON metadata in one more array. `docs/models.md` gives the format."""

import json
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from msgspec import Struct, convert, field, to_builtins

from wearer.formats.errors import DamagedFileError, create_version_error
from wearer.formats.npz import read_arrays, write_arrays
from wearer_models.core.arrays import ArrayMap
from wearer_models.core.channels import CHANNELS
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Model, Recipe
lazy from wearer_models.recipes.migration import MODEL_FORMAT_VERSION, migrate_model_arrays, migrate_recipe_settings
lazy from wearer_models.recipes.registry import restore_recipe

_METADATA_KEY = "wearer_card"


class TrainingSegment(NamedTuple):
    """A labeled row range that a model was trained on. It is stored as a JSON array, in this order."""

    recording_id: str
    start: int
    stop: int
    person_id: str


class ModelMetadata(Struct, frozen=True):
    """A model's recipe and training data. It contains person ids, never names. Each `name=` is a stored key."""

    id: str = field(name="id")
    created: str = field(name="created")
    recipe: str = field(name="recipe")
    settings: dict[str, Any] = field(name="settings")
    feature_version: int = field(name="feature_version")
    person_ids: list[str] = field(name="people")
    training_segments: list[TrainingSegment] = field(name="lessons")
    source_versions: dict[str, list[str]] = field(name="sources")
    """The versions of each source of the training recordings."""
    held_out_accuracy: dict[str, float] = field(name="held_out")
    """The fraction of held-out clips that were identified correctly, by person id."""
    is_extended: bool = field(default=False, name="extended")
    """True if the model extends another one, whose `held_out_accuracy` it inherits."""

    def create_recipe(self) -> Recipe:
        return restore_recipe(self.recipe, self.settings)


def write_model(file: BinaryIO, metadata: ModelMetadata, model: Model) -> None:
    header = {"version": MODEL_FORMAT_VERSION, "channels": CHANNELS}
    document = json.dumps(header | to_builtins(metadata, enc_hook=np.generic.item)).encode()
    write_arrays(file, {_METADATA_KEY: np.frombuffer(document, np.uint8), **model.to_arrays()})


def read_metadata(path: Path) -> ModelMetadata:
    return _decode_metadata(path, read_arrays(path, [_METADATA_KEY]))[0]


def read_format_version(path: Path) -> int:
    return _decode_metadata(path, read_arrays(path, [_METADATA_KEY]))[1]


def read_model(path: Path) -> tuple[ModelMetadata, Model]:
    """Read the model file `path`, and migrate an older format in memory.

    Only a bad checksum or invalid metadata raises `DamagedFileError`. An error in recipe code says nothing about the
    file, and raises a plain `WearerError`.
    """
    arrays = read_arrays(path)
    metadata, version = _decode_metadata(path, arrays)
    del arrays[_METADATA_KEY]
    try:
        recipe = metadata.create_recipe()
        if metadata.feature_version != recipe.feature_version:
            raise WearerError(f"{path} was trained by another version of Wearer; run `wearer train`")
        migrated_arrays = migrate_model_arrays(metadata.recipe, arrays, version)
        return metadata, recipe.restore_model(len(metadata.person_ids), migrated_arrays)
    except WearerError:
        raise
    except Exception as error:
        raise WearerError(f"the recipe {metadata.recipe!r} failed to load {path}: {error!r}") from error


def _decode_metadata(path: Path, arrays: ArrayMap) -> tuple[ModelMetadata, int]:
    """Return the metadata in `arrays`, and the format version."""
    try:
        document = json.loads(arrays[_METADATA_KEY].tobytes())
        if document["version"] > MODEL_FORMAT_VERSION or tuple(document["channels"]) != CHANNELS:
            raise create_version_error(path)
        settings = migrate_recipe_settings(document["recipe"], document["settings"], document["version"])
        return convert(document | {"id": path.stem, "settings": settings}, ModelMetadata), document["version"]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged ({error!r})", path) from None
