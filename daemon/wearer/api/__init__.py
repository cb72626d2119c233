"""The public Python API. `docs/api.md` has examples."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wearer.api.tables import DataFrame, compute_features, import_pandas, validate_batches
from wearer.common.home import Home
from wearer.common.progress import log_warning
from wearer.formats.records import Recording, RecordingDetails
from wearer.protocol.events import Event, EventDict, create_stream_end_event
from wearer.services.identification import IdentificationSession
from wearer.storage.archive import Archive
from wearer.storage.models import NamedModel
from wearer_models.core.samples import Samples, concatenate_samples
from wearer_models.recipes.pipeline import extract_features
lazy from wearer.config.settings import load_settings
lazy from wearer.importers.manifest import parse_role
lazy from wearer.importers.reader import read_samples
lazy from wearer.protocol.client import Subscription
lazy from wearer.services.fitting import fit_model, list_training_segments
lazy from wearer.services.models import load_active_model
lazy from wearer.services.training import train_model
lazy from wearer_models.recipes.registry import create_recipe


def load(path: str | os.PathLike[str]) -> Samples:
    """Return all samples of the recording table, or logger file in a known layout, at `path`."""
    return concatenate_samples(read_samples(Path(path), Home().layouts, log_warning))


class Session:
    """Identifies the wearer of one stream incrementally. It returns the same events as the daemon."""

    def __init__(self, model: NamedModel, stream_id: str) -> None:
        self._session = IdentificationSession(model, stream_id)
        self._names_by_id = {person.id: person.name for person in model.people}
        self._stream_id = stream_id
        self._sample_count = 0

    def feed(self, samples: Samples) -> list[EventDict]:
        """Return the `block` and `vote` events of the blocks that `samples` complete."""
        events = []
        for batch in validate_batches(samples):
            self._sample_count += len(batch)
            events += self._session.process_samples(batch)
        return self._convert_events(events)

    def finish(self) -> list[EventDict]:
        """Return the events of the last block, followed by `stream_end`."""
        end_event = create_stream_end_event(self._stream_id, self._sample_count, 0, "finished")
        return self._convert_events([*self._session.finish_stream(), end_event])

    def _convert_events(self, events: Iterable[Event]) -> list[EventDict]:
        return [event.map_people(self._names_by_id).to_dict() for event in events]


class Model:
    """A trained model."""

    def __init__(self, model: NamedModel) -> None:
        self._model = model
        self.id: str = model.metadata.id
        self.recipe: str = model.metadata.recipe
        self.people: list[str] = [person.name for person in model.people]

    def session(self, stream: str = "samples") -> Session:
        """Start a session whose events have the stream id `stream`."""
        return Session(self._model, stream)

    def identify(self, samples: Samples | Iterable[Samples], stream: str = "samples") -> Iterator[EventDict]:
        """Yield the events of the complete stream `samples`."""
        session = self.session(stream)
        for batch in [samples] if isinstance(samples, Samples) else samples:
            yield from session.feed(batch)
        yield from session.finish()

    def features(self, samples: Samples | Iterable[Samples]) -> DataFrame:
        """Return the features that this model's recipe computes for the stream `samples`, one row per block."""
        return compute_features(samples, self._model.model.recipe)

    def compute_scores(self, samples: Samples | Iterable[Samples]) -> DataFrame:
        """Return every person's unrounded score after each block of the stream `samples`, or NaN without evidence.

        The index is the block's end time `t`, and the columns are `people`.
        """
        pandas, model = import_pandas(), self._model.model
        features = extract_features(model.recipe, validate_batches(samples))
        scores = np.full((len(features), len(self.people)), np.nan)
        for block, decision in enumerate(model.create_identifier().identify_blocks(features) if features else ()):
            if decision.top_person_index is not None:
                scores[block] = decision.probabilities if decision.scores is None else decision.scores
        return pandas.DataFrame(scores, pandas.Index(features.time_s, name="t"), self.people)


class Wearer:
    """The recordings and models in the directory `home`, by default the one that the `wearer` command uses."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = Home(home)

    def recordings(self) -> list[Recording]:
        """Return all recordings, oldest first."""
        with Archive(self.home) as archive:
            return archive.list_recordings()

    def read(self, recording_id: str) -> Samples:
        """Return all samples of the recording `recording_id`."""
        with Archive(self.home) as archive:
            return concatenate_samples(archive.read_samples(archive.get_recording(recording_id)))

    def add(
        self,
        samples: Samples | Iterable[Samples],
        user: str | None = None,
        app: str | None = None,
        role: str | None = None,
    ) -> Recording:
        """Store `samples` as a recording labeled `user`. If they are already stored, return that recording.

        `role` is "enrol", or "test" to exclude the recording from training.
        """
        details = RecordingDetails(app, None if role is None else parse_role(role))
        with Archive(self.home) as archive:
            return archive.add_recording(validate_batches(samples), user, details)[0]

    def train(self, recipe: str | None = None, **settings: Any) -> Model:
        """Train `recipe` with `settings` as `wearer train` does, and activate the new model."""
        return Model(train_model(self.home, load_settings(self.home).create_recipe(recipe, settings)).model)

    def fit(self, recipe: object = "default", **settings: Any) -> Model:
        """Fit `create_recipe(recipe, settings)` to the recordings that `train` uses. The model is not stored."""
        with Archive(self.home) as archive:
            return Model(fit_model(archive, create_recipe(recipe, settings), list_training_segments(archive)).model)

    def model(self) -> Model:
        """Return the active model."""
        with Archive(self.home) as archive:
            return Model(load_active_model(archive))

    def subscribe(self) -> Subscription:
        """Subscribe to the events of this home's daemon."""
        return Subscription(self.home)
