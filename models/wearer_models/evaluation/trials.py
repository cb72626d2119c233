"""Runs a recipe as the daemon does: fit it to an enrollment, then identify each clip as a new stream.

Person indexes here are those of the dataset. The enrolled people may be any subset of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearer_models.core.arrays import ArrayMap, BoolArray, Float64Array, IndexArray
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import EnrollmentSegment, Model, Recipe
from wearer_models.evaluation.splits import find_usable_blocks

NO_PERSON = -1
_MAX_SCORE = 1e100
"""Replaces infinite scores, so that sums and thresholds stay finite."""

type Clip = EnrollmentSegment
"""Test features with the index of the true wearer."""


@dataclass(frozen=True)
class Trial:
    """The decisions on one clip of the wearer `person_index`. Each of `columns` has one element per block."""

    person_index: int
    time_s: Float64Array
    block_person: IndexArray
    """The prediction for the block alone, or `NO_PERSON`."""
    top_person: IndexArray
    """The top-ranked person given all blocks so far, or `NO_PERSON`."""
    identified_person: IndexArray
    """The daemon's answer: `top_person` in the state `identified`, otherwise `NO_PERSON`."""
    confidence: Float64Array
    is_unknown: BoolArray
    scores: Float64Array
    """The last decision's score for each enrolled person, in ascending order of index. NaN without evidence."""

    @property
    def columns(self) -> tuple[NDArray[Any], ...]:
        return self.time_s, self.block_person, self.top_person, self.identified_person, self.confidence, self.is_unknown

    @property
    def is_identified(self) -> BoolArray:
        return np.asarray(self.identified_person != NO_PERSON)

    @property
    def is_named(self) -> BoolArray:
        """Whether each block identifies the wearer."""
        return np.asarray(self.identified_person == self.person_index)

    @property
    def has_scores(self) -> bool:
        return not np.isnan(self.scores).any()

    def has_wrong_identity(self) -> bool:
        """Return whether any block identifies a person other than the wearer."""
        return bool((self.is_identified & ~self.is_named).any())

    def get_top_person(self, elapsed_s: float = np.inf) -> int:
        """Return the top-ranked person of the last block that ends by `elapsed_s`, or `NO_PERSON`."""
        people = self.top_person[self.time_s <= elapsed_s + 1e-6]
        return int(people[-1]) if len(people) else NO_PERSON

    def is_correct(self, elapsed_s: float = np.inf) -> bool:
        return self.get_top_person(elapsed_s) == self.person_index

    def slice_after(self, start_s: float) -> Trial:
        """Return the blocks that end after `start_s`, with times relative to it."""
        rows = self.time_s > start_s
        columns = [self.time_s[rows] - start_s, *(column[rows] for column in self.columns[1:]), self.scores]
        return Trial(self.person_index, *columns)


@dataclass(frozen=True)
class TrialRunner:
    """A model, and the dataset index of each of its people."""

    model: Model
    person_indexes: Sequence[int]

    @classmethod
    def fit(cls, recipe: Recipe, enrollment: Iterable[EnrollmentSegment]) -> TrialRunner:
        """Fit `recipe` to the people who have a usable block in `enrollment`. Raise `WearerError` if that fails."""
        usable = [segment for segment in enrollment if find_usable_blocks(recipe, segment.features).any()]
        if not (people := sorted({segment.person_index for segment in usable})):
            raise WearerError("the enrollment has no usable block")
        renumbered = [EnrollmentSegment(people.index(segment.person_index), segment.features) for segment in usable]
        return cls(recipe.fit_model(renumbered), people)

    def run_trial(self, clip: Clip) -> Trial:
        decisions = self.model.create_identifier().identify_blocks(clip.features) if len(clip.features) else []
        people: dict[int | None, int] = dict(enumerate(self.person_indexes))
        people[None] = NO_PERSON
        top_person = np.array([people[decision.top_person_index] for decision in decisions], np.intp)
        scores = np.full(len(self.person_indexes), np.nan)
        if decisions and (last := decisions[-1]).top_person_index is not None:
            scores[:] = last.probabilities if last.scores is None else last.scores
            scores.clip(-_MAX_SCORE, _MAX_SCORE, out=scores)
        return Trial(
            clip.person_index,
            np.array([decision.time_s for decision in decisions]),
            np.array([people[decision.block_prediction] for decision in decisions], np.intp),
            top_person,
            np.where([decision.state == "identified" for decision in decisions], top_person, NO_PERSON),
            np.array([decision.confidence for decision in decisions]),
            np.array([decision.state == "unknown" for decision in decisions], bool),
            scores,
        )


def encode_trials(trials: Sequence[Trial]) -> ArrayMap:
    """Return the `trials` of one `TrialRunner` as arrays, for a cache or another process."""
    columns = map(np.concatenate, zip(*(trial.columns for trial in trials), strict=True))
    return {
        "people": np.array([trial.person_index for trial in trials], np.intp),
        "scores": np.array([trial.scores for trial in trials]),
        "edges": np.cumsum([0, *(len(trial.time_s) for trial in trials)]),
    } | {f"column{index}": column for index, column in enumerate(columns)}


def decode_trials(arrays: ArrayMap) -> list[Trial]:
    """Invert `encode_trials`."""
    columns = [arrays[key] for key in sorted(arrays) if key.startswith("column")]
    rows = zip(arrays["people"].tolist(), starmap(slice, pairwise(arrays["edges"])), arrays["scores"], strict=True)
    return [Trial(person, *[*(column[blocks] for column in columns), scores]) for person, blocks, scores in rows]
