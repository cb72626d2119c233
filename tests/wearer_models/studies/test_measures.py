import numpy as np
import pytest
from sklearn.metrics import roc_curve

from wearer_models.evaluation.trials import NO_PERSON, Trial
from wearer_models.studies.estimates import estimate_mean
from wearer_models.studies.households.study import compute_measures
from wearer_models.studies.live.verification import Comparisons, calibrate_scores, estimate_cllr, estimate_error_rates


def draw_comparisons(count, decimals=9):
    """The scores are calibrated log-likelihood ratios: normal, with means of ±2 and a variance of 4."""
    rng = np.random.default_rng(0)
    is_genuine = rng.random(count) < 0.2
    scores = rng.normal(np.where(is_genuine, 2, -2), 2).round(decimals)
    return Comparisons(np.arange(count) % 7, scores, is_genuine, int(is_genuine.sum()))


@pytest.mark.parametrize("decimals", [9, 0])
def test_error_rates_match_the_roc_curve(decimals):
    comparisons = draw_comparisons(600, decimals)
    accepts, hits, _ = roc_curve(comparisons.is_genuine, comparisons.scores, drop_intermediate=False)
    equal_error_rate, reject_rates = estimate_error_rates(comparisons, [0, 0.01, 0.1], seed=0)
    assert equal_error_rate.value == pytest.approx(100 * np.interp(0, accepts + hits - 1, accepts))
    for rate, estimate in reject_rates.items():
        assert estimate.value == pytest.approx(100 * (1 - hits[accepts <= rate].max()))
    assert equal_error_rate.interval[0] < equal_error_rate.value < equal_error_rate.interval[1]


def test_cllr_measures_calibration_and_its_minimum_does_not():
    calibrated = draw_comparisons(20000)
    shifted, constant = (calibrated._replace(scores=s) for s in (calibrated.scores + 5, 0 * calibrated.scores))
    assert estimate_cllr(constant, 0).value == pytest.approx(1)
    assert estimate_cllr(calibrated, 0).value == pytest.approx(0.514, abs=0.02)
    assert estimate_cllr(shifted, 0).value > 1.5
    assert 0 < estimate_cllr(calibrated, 0).value - estimate_cllr(calibrate_scores(shifted), 0).value < 0.01


@pytest.mark.parametrize(("value", "expected"), [(1, (70.1, 100)), (0, (0, 29.9))])
def test_interval_of_nine_equal_outcomes_has_width(value, expected):
    estimate = estimate_mean([(index % 3, value) for index in range(9)], seed=0)
    assert estimate.interval == pytest.approx(expected, abs=0.1)
    assert (estimate.person_count, estimate.clip_count) == (3, 9)


def create_trial(wearer, answers):
    """One vote every 5 s. A digit names that person with confidence 1, "?" is unknown, and "-" is listening."""
    people = np.array([int(answer) if answer.isdigit() else NO_PERSON for answer in answers])
    time_s, is_unknown = 5.0 * np.arange(1, len(answers) + 1), np.array(list(answers)) == "?"
    return Trial(wearer, time_s, people, people, people, 1.0 * (people != NO_PERSON), is_unknown, np.zeros(2))


def test_household_measures_of_known_votes():
    members = [create_trial(0, "0000"), create_trial(0, "-10?"), create_trial(1, "---")]
    impostors = [create_trial(2, "1???"), create_trial(3, "?-")]
    measures = compute_measures([(t, True) for t in members] + [(t, False) for t in impostors], seed=0)
    assert {name: estimate.value for name, estimate in measures.items()} == pytest.approx(
        {
            "named": 100 * 4 / 8,
            "rejected": 100 * 1 / 8,
            "time_to_name_s": 15,
            "misnamed": 100 * 1 / 3,
            "impostor_named": 100 * 1 / 2,
            "impostor_unknown": 100 * 3 / 4,
            "precision": 100 * 5 / 7,
        }
    )
