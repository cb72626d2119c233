from dataclasses import dataclass

import numpy as np

from wearer_models.core.decision import Decision
from wearer_models.core.features import Features
from wearer_models.core.protocols import EnrollmentSegment, Recipe
from wearer_models.evaluation.holdout import evaluate_holdout


@dataclass(frozen=True)
class SpyRecipe(Recipe):
    """Predicts the person in the feature set "prediction", and records the block times that it receives."""

    name = "spy"
    training_blocks, test_times_s = [], []
    create_featurizer = restore_model = None

    def get_usable_masks(self, features):
        return {"body": features.get_usable_mask("prediction")}

    def fit_model(self, enrollment):
        self.training_blocks.extend(
            (segment.person_index, t) for segment in enrollment for t in segment.features.time_s
        )
        return self

    def create_identifier(self):
        return self

    def identify_blocks(self, features):
        self.test_times_s.extend(features.time_s)
        return [Decision(0, None, {}, int(features.sets["prediction"][-1, 0]), 1, "identified", np.ones(1))]


def create_segment(person, start_s, predictions):
    count = len(predictions)
    return EnrollmentSegment(
        person, Features(start_s + np.arange(count), np.zeros(count, bool), {"prediction": np.c_[predictions]})
    )


def test_last_quarter_is_scored_and_excluded_from_training():
    recipe = SpyRecipe(block_s=3.0)
    enrollment = [
        create_segment(0, 0, [0.0] * 40),
        create_segment(0, 100, [0.0] * 30 + [1.0] * 10),
        create_segment(1, 200, [1.0] * 25),
    ]
    scores = evaluate_holdout(recipe, enrollment)

    assert recipe.test_times_s == list(range(120, 140))
    assert max(t for person, t in recipe.training_blocks if person == 0) == 117
    assert sum(person == 1 for person, _ in recipe.training_blocks) == 25
    assert list(scores) == [0]
    assert (scores[0].clip_count, scores[0].correct_count, scores[0].confusion_counts) == (2, 1, {1: 1})
