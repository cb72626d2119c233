"""Keeps the daemon's model equal to the home's active model."""

import copy
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from wearer.common.home import Home
from wearer.formats.model import read_format_version
from wearer.protocol.events import Event, ModelEvent, NoModelEvent, WarningEvent
from wearer.storage.archive import Archive
from wearer.storage.models import ForgottenPersonError, ModelStore, NamedModel, NoModelError
from wearer_models.core.errors import WearerError
from wearer_models.recipes.migration import MODEL_FORMAT_VERSION
from wearer_models.recipes.pipeline import Pipeline
from wearer_models.simulation import simulate


class ModelUpdate(NamedTuple):
    """The model to use, and the events to dispatch once it is in use."""

    model: NamedModel | None
    events: list[Event]


class ModelLoader:
    """Its methods block on the disk. `request_upgrade` is called for a model that maintenance should retrain.

    A model that is invalid is tried once. After an I/O or database error, each poll retries.
    """

    def __init__(self, home: Home, request_upgrade: Callable[[], None]) -> None:
        self._home, self._request_upgrade = home, request_upgrade
        self._store = ModelStore(home)
        self._model: NamedModel | None = None
        self._events: list[Event] = []
        self._attempted_version: object = ()
        self._last_error = ""

    def poll_model(self) -> ModelUpdate | None:
        """Return the result of `refresh_model` if the active model or its file has changed."""
        with suppress(OSError):
            if self._last_error or self._read_version() != self._attempted_version:
                return self.refresh_model()
        return None

    def refresh_model(self) -> ModelUpdate:
        """Load the active model if it has changed, and read its people's names again."""
        previous_error, self._last_error, self._events = self._last_error, "", []
        try:
            with Archive(self._home, self._add_warning) as archive:
                if (version := self._read_version()) != self._attempted_version:
                    self._load_model(archive)
                    self._attempted_version = version
                if self._model:
                    self._model = copy.replace(self._model, people=archive.get_model_people(self._model.metadata))
        except ForgottenPersonError as error:
            self._model = None
            self._events.append(NoModelEvent(message=str(error)))
        except (WearerError, OSError, sqlite3.Error) as error:
            self._last_error = f"the model could not be read: {error}"
            if self._last_error != previous_error:
                self._add_warning(self._last_error)
        return ModelUpdate(self._model, self._events)

    def _read_version(self) -> object:
        """Return a value that changes with the active model's id and file, since an upgrade keeps the id."""
        if model_id := self._store.get_active_id():
            with suppress(FileNotFoundError):
                status = self._home.get_model_path(model_id).stat()
                return model_id, status.st_mtime_ns, status.st_size
        return model_id

    def _add_warning(self, message: str) -> None:
        self._events.append(WarningEvent(message=message))

    def _load_model(self, archive: Archive) -> None:
        try:
            model = archive.load_model()
            if read_format_version(self._home.get_model_path(model.metadata.id)) < MODEL_FORMAT_VERSION:
                self._request_upgrade()
            # Warm up lazily computed state, which would otherwise delay the first vote.
            Pipeline(model.model).process_samples(next(simulate(0, 2.5, rate=48)))
        except NoModelError as error:
            self._model = None
            self._events.append(NoModelEvent(message=f"nobody can be identified: {error}"))
        except WearerError as error:
            outcome = f"the model {self._model.metadata.id} stays in use" if self._model else "nobody can be identified"
            self._add_warning(f"{outcome}: {error}")
        else:
            self._model, metadata, person_count = model, model.metadata, len(model.people)
            message = f"using the model {metadata.id} ({metadata.recipe}, people: {person_count})"
            self._events.append(ModelEvent(metadata.id, metadata.recipe, person_count, message=message))
