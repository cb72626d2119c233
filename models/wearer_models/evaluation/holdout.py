"""Hold-out validation: scores the end of each person's enrollment with a model that was fitted to the rest."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wearer_models.core.protocols import EnrollmentSegment, Recipe
from wearer_models.evaluation.splits import split_holdout
from wearer_models.evaluation.trials import NO_PERSON, TrialRunner

CLIP_DURATION_S = 10.0
_MAX_CLIPS_PER_PERSON = 30


@dataclass
class HoldoutScore:
    """Counts of one person's held-out clips, by the last decision of each."""

    clip_count: int = 0
    correct_count: int = 0
    """The person ranked first."""
    identified_count: int = 0
    """The person ranked first, in the state `identified`."""
    confusion_counts: Counter[int] = field(default_factory=Counter)
    """Another person ranked first, by that person's index."""


def evaluate_holdout(recipe: Recipe, enrollment: Sequence[EnrollmentSegment]) -> dict[int, HoldoutScore]:
    """Return the scores by person index. A person with less than three clips of usable blocks has no score."""
    training, clips = [], []
    for person in dict.fromkeys(segment.person_index for segment in enrollment):
        segments = [segment.features for segment in enrollment if segment.person_index == person]
        earlier, later = split_holdout(recipe, segments, CLIP_DURATION_S)
        stride = math.ceil(len(later) / _MAX_CLIPS_PER_PERSON) or 1
        training += [EnrollmentSegment(person, features) for features in earlier]
        clips += [EnrollmentSegment(person, features) for features in later[::stride]]

    scores: dict[int, HoldoutScore] = defaultdict(HoldoutScore)
    for trial in map(TrialRunner.fit(recipe, training).run_trial, clips) if clips else ():
        score = scores[trial.person_index]
        score.clip_count += 1
        score.correct_count += trial.is_correct()
        score.identified_count += int(trial.identified_person[-1] == trial.person_index)
        if trial.get_top_person() not in (trial.person_index, NO_PERSON):
            score.confusion_counts[trial.get_top_person()] += 1
    return dict(scores)
