"""Fits recipes to labeled segments of the archive. Nothing here stores a model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass

from wearer.common.progress import SILENT_PROGRESS, ProgressReporter
from wearer.formats.model import ModelMetadata, TrainingSegment
from wearer.formats.records import LabeledSegment, Person, Recording, generate_id, get_timestamp
from wearer.services.training_set import TrainingEntry, TrainingSet
from wearer.storage.archive import Archive, DamagedRecordingError
from wearer.storage.models import NamedModel
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Model, Recipe
from wearer_models.evaluation.holdout import HoldoutScore, evaluate_holdout
from wearer_models.recipes.registry import get_recipe_settings


class NoTrainingDataError(WearerError):
    """No labeled segment contains a usable block."""


@dataclass(frozen=True)
class TrainingResult:
    """A fitted model, its training set, and the hold-out scores by person index."""

    model: NamedModel
    training_set: TrainingSet
    scores: dict[int, HoldoutScore]


def list_training_segments(archive: Archive, recordings: Iterable[Recording] | None = None) -> list[LabeledSegment]:
    """Return the labeled segments of `recordings` (default: all), except damaged ones and those of the role `test`."""
    recordings = archive.list_recordings(measure_journals=False) if recordings is None else recordings
    recordings = (r for r in recordings if r.form != "damaged" and r.details.role != "test")
    return [LabeledSegment(recording, label) for recording in recordings for label in recording.labels]


def get_segment_key(segment: LabeledSegment) -> TrainingSegment:
    """Return the reference to `segment` that model metadata stores."""
    return TrainingSegment(segment.recording.id, *segment.label.rows, segment.label.person.id)


def is_trained_on(metadata: ModelMetadata, segments: Iterable[LabeledSegment]) -> bool:
    """Return whether `segments` are exactly the training segments of the model."""
    return set(metadata.training_segments) == set(map(get_segment_key, segments))


def fit_model(
    archive: Archive,
    recipe: Recipe,
    segments: Sequence[LabeledSegment],
    progress: ProgressReporter = SILENT_PROGRESS,
    person_order: Sequence[Person] = (),
) -> TrainingResult:
    """Fit `recipe` to `segments`, and score it on the chronologically last part of a sample of each person's data.

    The model's people are ordered as in `person_order`, and then by name, so that the same recordings give the same
    model in any home.
    """
    ranks = {person.id: rank for rank, person in enumerate(person_order)}
    segments = sorted(segments, key=lambda s: (ranks.get(s.label.person.id, len(ranks)), s.label.person.name))
    people: list[Person] = []
    tracked_segments = progress.track_items(segments, "Reading recordings")
    if not (training_set := TrainingSet.from_segments(archive, recipe, tracked_segments, people)):
        cause = "no labelled recording has a usable block" if segments else "there are no labelled recordings"
        raise NoTrainingDataError(f"{cause} to train on; use `wearer enroll`, `wearer import --user` or `wearer label`")
    scores = evaluate_holdout(recipe, list(training_set.select_sample()))
    accuracies = {people[index].id: score.correct_count / score.clip_count for index, score in scores.items()}
    model = NamedModel(_create_metadata(recipe, people, segments, accuracies), recipe.fit_model(training_set), people)
    return TrainingResult(model, training_set, scores)


def extend_model(
    archive: Archive, base: NamedModel, segments: Sequence[LabeledSegment], updated_model: Model | None = None
) -> NamedModel:
    """Return `base` extended with those of `segments` that it was not trained on.

    `updated_model` is the result, if the caller has already computed it incrementally. If a segment of `base` is
    missing from `segments` or unreadable, the recipe is fitted from scratch.
    """
    recipe, known_keys, people = base.model.recipe, set(base.metadata.training_segments), list(base.people)
    if known_keys <= set(map(get_segment_key, segments)):
        indexes_by_id = {person.id: index for index, person in enumerate(people)}
        known_entries = [
            TrainingEntry(segment, indexes_by_id[segment.label.person.id])
            for segment in segments
            if get_segment_key(segment) in known_keys and segment.label.person.id in indexes_by_id
        ]
        known = TrainingSet(archive, recipe, known_entries)
        new_segments = [segment for segment in segments if get_segment_key(segment) not in known_keys]
        added = TrainingSet.from_segments(archive, recipe, new_segments, people)
        with suppress(DamagedRecordingError):
            model = updated_model or (recipe.extend_model(base.model, known, added) if added else base.model)
            metadata = _create_metadata(recipe, people, segments, base.metadata.held_out_accuracy)
            return NamedModel(replace(metadata, is_extended=True), model, people)
    return fit_model(archive, recipe, segments).model


def _create_metadata(
    recipe: Recipe, people: list[Person], segments: Sequence[LabeledSegment], held_out_accuracy: dict[str, float]
) -> ModelMetadata:
    source_versions = defaultdict(set)
    for details in (segment.recording.details for segment in segments):
        if details.source and details.source_version:
            source_versions[details.source].add(details.source_version)
    return ModelMetadata(
        generate_id(),
        get_timestamp(),
        recipe.name,
        get_recipe_settings(recipe),
        recipe.feature_version,
        [person.id for person in people],
        list(map(get_segment_key, segments)),
        {source: sorted(versions) for source, versions in source_versions.items()},
        held_out_accuracy,
    )
