"""Trains a new model on the archive and decides whether to activate it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from wearer.common.home import Home
from wearer.common.progress import SILENT_PROGRESS, ProgressReporter
from wearer.formats.model import ModelMetadata
from wearer.formats.records import LabeledSegment
from wearer.services.advice import MIN_USABLE_S, select_advice
from wearer.services.consistency import compute_naming_drops, find_contradictions
from wearer.services.editing import edit_archive
from wearer.services.fitting import TrainingResult, fit_model, get_segment_key, is_trained_on, list_training_segments
from wearer.services.models import store_model
from wearer.storage.models import NamedModel
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import Recipe
from wearer_models.evaluation.holdout import HoldoutScore

MAX_ACCURACY_DROP_POINTS = 1.0
MAX_NAMING_DROP_POINTS = 25.0
MIN_ACCURACY = 0.75


class NoNewLabelsError(WearerError):
    """Training was conditional on new labels, and there are none."""


@dataclass(frozen=True)
class PersonReport:
    usable_s: float
    score: HoldoutScore
    advice: str | None

    @property
    def needs_more_data(self) -> bool:
        return self.usable_s < MIN_USABLE_S or self.score.correct_count < MIN_ACCURACY * self.score.clip_count


@dataclass(frozen=True)
class TrainingOutcome:
    """A stored model, with a report for each of its people."""

    model: NamedModel
    reports: Sequence[PersonReport]
    contradictions: Sequence[LabeledSegment]
    """The segments that do not match their person's other segments."""
    regression: str | None
    """Why the model was not activated, as a clause without names, or None if it was."""


def train_model(
    home: Home,
    recipe: Recipe,
    progress: ProgressReporter = SILENT_PROGRESS,
    *,
    if_new: bool = False,
    keep_recipe: bool = False,
    keep_better: bool = False,
) -> TrainingOutcome:
    """Fit `recipe` to the training segments of `home`, and store and activate the model.

    With `if_new`, raise `NoNewLabelsError` if there are no labels, or if the newest model was fitted from scratch to
    the current ones. With `keep_recipe`, use the recipe of the active model, if there is one. With `keep_better`, do
    not activate a model for which `_find_regression` gives a reason.
    """
    with edit_archive(home, progress) as archive:
        segments, models = list_training_segments(archive), archive.models.list_metadata(archive.warn)
        active = next((metadata for metadata in models if metadata.id == archive.models.get_active_id()), None)
        if if_new and (not segments or (active and not models[-1].is_extended and is_trained_on(models[-1], segments))):
            raise NoNewLabelsError("Nothing new has been labelled, so there is nothing to train.")
        recipe = active.create_recipe() if keep_recipe and active else recipe
        result = fit_model(archive, recipe, segments, progress)
        known_keys = set(active.training_segments if active else ())
        known = {segment for segment in segments if get_segment_key(segment) in known_keys}
        contradictions = find_contradictions(result.training_set, known) if recipe.is_open_set else []
        regression = _find_regression(active, result, known, contradictions) if keep_better and active else None
        reports = [
            PersonReport(
                sum(entry.usable_s for entry in entries),
                result.scores.get(person_index, HoldoutScore()),
                select_advice(result.model.model, result.training_set, entries),
            )
            for person_index, entries in result.training_set.group_entries().items()
        ]
        store_model(archive, result.model, activate=not regression)
    return TrainingOutcome(result.model, reports, contradictions, regression)


def _find_regression(
    active: ModelMetadata, result: TrainingResult, known: set[LabeledSegment], contradictions: list[LabeledSegment]
) -> str | None:
    """Return how `result` is worse than the model `active`, which was trained on the segments `known`."""
    if (drop_points := _compute_accuracy_drop(active, result.model.metadata)) > MAX_ACCURACY_DROP_POINTS:
        return f"Held-out accuracy fell by {drop_points:.0f} points"
    drop_points = 100 * max(compute_naming_drops(result.training_set, known).values(), default=0.0)
    if drop_points > MAX_NAMING_DROP_POINTS:
        return f"The share of time for which a person is named fell by {drop_points:.0f} points"
    return None if known.issuperset(contradictions) else "A new segment does not match its person's others"


def _compute_accuracy_drop(old: ModelMetadata, new: ModelMetadata) -> float:
    """Return the mean decrease of hold-out accuracy, in percentage points, over the people scored in both models."""
    common_ids = old.held_out_accuracy.keys() & new.held_out_accuracy.keys()
    drops = [old.held_out_accuracy[person_id] - new.held_out_accuracy[person_id] for person_id in common_ids]
    return 100 * fmean(drops) if drops else 0.0
