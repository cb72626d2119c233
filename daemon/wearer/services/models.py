"""Stores, activates, upgrades and replaces models."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass

from wearer.common.progress import SILENT_PROGRESS, ProgressReporter
from wearer.formats.model import ModelMetadata, read_format_version, read_metadata
from wearer.formats.records import LabeledSegment, Person
from wearer.storage.archive import Archive
from wearer.storage.models import NamedModel
from wearer_models.core.errors import WearerError
lazy from wearer.services.editing import lock_edits
lazy from wearer.services.fitting import NoTrainingDataError, fit_model, list_training_segments
lazy from wearer_models.recipes.migration import MODEL_FORMAT_VERSION
lazy from wearer_models.recipes.registry import create_recipe

_UPGRADED_RECIPES = ("default", "online")
_MIN_REMAINING_FRACTION = 0.5
"""A model is not retrained if less than this of a person's training rows remains, because it would lose too much."""


def store_model(archive: Archive, model: NamedModel, activate: bool = True) -> None:
    """Save `model`, activate it if `activate` is true, and prune old models. Joins an enclosing transaction."""
    with archive.begin_transaction() as transaction:
        transaction.save_model(model.metadata, model.model)
        if activate:
            transaction.activate_model(model.metadata.id)
        transaction.prune_models()


def activate_model(archive: Archive, model_id: str | None) -> str:
    """Activate a stored model after checking that it loads, and return its full id.

    `model_id` is an id or its last six characters. None selects the model that precedes the active one.
    """
    ids = [metadata.id for metadata in archive.models.list_metadata(archive.warn)]
    if model_id is not None:
        ids = [candidate for candidate in ids if model_id in (candidate, candidate[-6:])]
    elif (active_id := archive.models.get_active_id()) in ids:
        ids = ids[: ids.index(active_id)]
    if not ids:
        description = "older model" if model_id is None else f"model {model_id!r}"
        raise WearerError(f"there is no {description}; `wearer models` lists them")
    archive.load_model(ids[-1])
    with archive.begin_transaction() as transaction:
        transaction.activate_model(ids[-1])
    upgrade_active_model(archive)
    return ids[-1]


def upgrade_active_model(archive: Archive) -> bool:
    """Retrain the active model under its id, if it has an older format and its recordings exist. Return whether it did.

    Otherwise, and after a failure, the model is still converted in memory whenever it is loaded.
    """
    if not _plan_upgrade(archive):
        return False
    try:
        with lock_edits(archive.home, archive.warn):
            if not (plan := _plan_upgrade(archive)):  # Another process may have held the lock first.
                return False
            old, people, segments = plan
            new = fit_model(archive, old.create_recipe(), segments, person_order=people).model
            if new.people != people:
                return False
            with archive.begin_transaction() as transaction:
                transaction.save_model(replace(new.metadata, id=old.id, created=old.created), new.model)
    except (WearerError, OSError, sqlite3.Error, MemoryError) as error:
        archive.warn(f"the active model could not be retrained for this version of Wearer: {error!s}")
        return False
    return True


def _plan_upgrade(archive: Archive) -> tuple[ModelMetadata, list[Person], list[LabeledSegment]] | None:
    """Return the active model's metadata, people and remaining segments, if it can and should be retrained."""
    if not (model_id := archive.models.get_active_id()):
        return None
    try:
        if read_format_version(path := archive.home.get_model_path(model_id)) >= MODEL_FORMAT_VERSION:
            return None
        people = archive.get_model_people(metadata := read_metadata(path))
    except WearerError, OSError:  # Loading the model reports the cause.
        return None
    sources = {(segment.recording_id, segment.person_id) for segment in metadata.training_segments}
    segments = [
        segment
        for segment in list_training_segments(archive)
        if (segment.recording.id, segment.label.person.id) in sources and segment.label.person in people
    ]
    trained_rows, remaining_rows = Counter[str](), Counter[str]()
    for key in metadata.training_segments:
        trained_rows[key.person_id] += key.stop - key.start
    for label in (segment.label for segment in segments):
        remaining_rows[label.person.id] += label.stop - label.start
    is_complete = all(remaining_rows[p.id] >= _MIN_REMAINING_FRACTION * trained_rows[p.id] for p in people)
    return (metadata, people, segments) if is_complete and metadata.recipe in _UPGRADED_RECIPES else None


def load_active_model(archive: Archive) -> NamedModel:
    """Return the active model, after `upgrade_active_model`."""
    upgrade_active_model(archive)
    return archive.load_model()


def find_active_model(archive: Archive) -> NamedModel | None:
    """Return the active model, or None if there is none that can be loaded."""
    with suppress(WearerError):
        return load_active_model(archive)
    return None


def find_open_set_model(
    archive: Archive, person: Person | None = None, progress: ProgressReporter = SILENT_PROGRESS
) -> NamedModel | None:
    """Return a model that can reject impostors, and that contains `person` unless that is None.

    It is the active model, a temporary `default` model of all labels, or the newest stored model, in that order.
    """

    def is_suitable(model: NamedModel) -> bool:
        return model.model.recipe.is_open_set and (person is None or person in model.people)

    if (model := find_active_model(archive)) and is_suitable(model):
        return model
    segments = archive.list_segments()
    if person is None or any(segment.label.person == person for segment in segments):
        with suppress(NoTrainingDataError):
            if is_suitable(model := fit_model(archive, create_recipe("default"), segments, progress).model):
                return model
    for metadata in reversed(archive.models.list_metadata(lambda _: None)):
        with suppress(WearerError):
            if person and person.id in metadata.person_ids and is_suitable(model := archive.load_model(metadata.id)):
                return model
    return None


@dataclass(frozen=True)
class ModelReplacement:
    """The models to delete, and the successor of the active model if that is among them."""

    deleted_ids: list[str]
    successor: NamedModel | None

    def apply_changes(self, archive: Archive) -> ModelMetadata | None:
        """Delete the models and activate the successor. Joins an enclosing transaction.

        Return the successor's metadata, or None if there is none or it cannot be written: a full disk must not
        prevent the deletion.
        """
        successor = self.successor
        with archive.begin_transaction() as transaction:
            try:
                if successor:
                    store_model(archive, successor)
            except OSError as error:
                successor = None
                archive.warn(f"no model could replace the active one: {error}")
            for model_id in self.deleted_ids:
                transaction.delete_model(model_id)
        return successor.metadata if successor else None


def prepare_replacement(
    archive: Archive, deleted_ids: list[str], remaining_segments: Sequence[LabeledSegment], progress: ProgressReporter
) -> ModelReplacement:
    """Plan the deletion of models. If one of `deleted_ids` is active, fit its recipe to `remaining_segments`."""
    successor = None
    if (active_id := archive.models.get_active_id()) in deleted_ids:
        try:
            recipe = read_metadata(archive.home.get_model_path(active_id)).create_recipe()
            successor = fit_model(archive, recipe, remaining_segments, progress).model
        except NoTrainingDataError:
            pass
        except (WearerError, OSError, MemoryError) as error:
            cause = "out of memory" if isinstance(error, MemoryError) else error
            archive.warn(f"no model could replace the active one: {cause}")
    return ModelReplacement(deleted_ids, successor)
