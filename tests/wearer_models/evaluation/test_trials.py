from dataclasses import astuple
from functools import cache

import numpy as np
import pytest

from harness import simulate_samples
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.evaluation.handovers import join_clips, sample_handovers
from wearer_models.evaluation.splits import select_clip_indexes
from wearer_models.evaluation.trials import NO_PERSON, TrialRunner, decode_trials, encode_trials
from wearer_models.recipes.pipeline import extract_features
from wearer_models.recipes.registry import create_recipe

RECIPE = create_recipe("default")


@cache
def simulate_clip(person, duration_s=20, seed=1):
    return EnrollmentSegment(person, extract_features(RECIPE, [simulate_samples(person, duration_s, seed=seed)]))


def create_empty_clip(person):
    return EnrollmentSegment(person, simulate_clip(1).features[:0])


@cache
def fit_runner():
    return TrialRunner.fit(RECIPE, [simulate_clip(3, 60, 0), create_empty_clip(2), simulate_clip(1, 60, 0)])


def test_trials_use_dataset_indexes_and_skip_people_without_usable_blocks():
    assert fit_runner().person_indexes == [1, 3]
    genuine, impostor = (fit_runner().run_trial(simulate_clip(person)) for person in (3, 5))
    assert genuine.identified_person[[0, -1]].tolist() == [NO_PERSON, 3]
    assert (genuine.is_correct(), genuine.is_correct(0.5), genuine.has_wrong_identity()) == (True, False, False)
    assert not impostor.is_correct()
    assert fit_runner().run_trial(EnrollmentSegment(5, simulate_clip(3).features)).has_wrong_identity()


def test_enrollment_without_usable_blocks_is_rejected():
    with pytest.raises(WearerError, match="no usable block"):
        TrialRunner.fit(RECIPE, [create_empty_clip(0)])


@pytest.mark.parametrize("count", [0, 1, 3])
def test_trials_round_trip_through_arrays(count):
    trials = [fit_runner().run_trial(c) for c in (create_empty_clip(1), simulate_clip(3), simulate_clip(5))[:count]]
    np.testing.assert_equal(list(map(astuple, decode_trials(encode_trials(trials)))), list(map(astuple, trials)))


@pytest.mark.parametrize(("has_marker", "first_identity"), [(True, NO_PERSON), (False, 1)])
def test_handover_trial_starts_at_the_join(has_marker, first_identity):
    clip, handover = join_clips(simulate_clip(1), simulate_clip(3), has_marker)
    trial = fit_runner().run_trial(clip).slice_after(handover.time_s)
    np.testing.assert_allclose(trial.time_s, simulate_clip(3).features.time_s)
    assert (handover.previous_person, trial.person_index) == (1, 3)
    assert trial.identified_person[[0, -1]].tolist() == [first_identity, 3]


def test_sampled_handovers_join_different_people():
    clips = [*[simulate_clip(1)] * 5, simulate_clip(3), create_empty_clip(5)]
    pairs = [(handover.previous_person, clip.person_index) for clip, handover in sample_handovers(clips, seed=0)]
    assert pairs == [(3, 1)] * 6 + [(1, 3)] * 2
    assert sample_handovers(clips[:5], seed=0) == []


@pytest.mark.parametrize(("count", "expected"), [(0, ()), (3, (0, 1, 2)), (15, (0, 2, 4, 6, 8, 10, 12, 14))])
def test_clip_indexes_are_evenly_spaced(count, expected):
    assert select_clip_indexes(count) == expected
