"""Fits the calibrator and the change detector to simulated households, and derives thresholds from error rates."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wearer_models.backends.accumulator import LONG, SHORT
from wearer_models.backends.trial_statistics import ACTIVITY_DISTANCE
from wearer_models.core.arrays import FloatArray
from wearer_models.core.frames import HEAD_SETS
from wearer_models.core.scoring import Thresholds, compute_impostor_weight, compute_log_odds
from wearer_models.population.network import Network
from wearer_models.pretraining.households import DECISION_TIMES_S, HANDOVER_S, IMPOSTOR, Trials
from wearer_models.pretraining.networks import fit_network

FALSE_ACCEPT_RATES = {"head": 0.015, "head_turn": 0.002}
"""The fraction of impostors who get a name within a minute, in the worst condition.

Streams without a position come from other kinds of tracker than most of the corpus, so they get a wider margin.
"""
FALSE_REJECT_RATE = 0.06
"""The fraction of an enrolled person's decisions from second 10 on that are `unknown`, in the worst condition."""
FALSE_CHANGE_RATE = 0.004
"""The fraction of a named person's seconds that count as a change of wearer."""
ABSTENTION_RATE = 0.002
"""The fraction of an enrolled person's decisions whose activity counts as unfamiliar although it has not changed."""

_IS_SETTLED = DECISION_TIMES_S >= 10
_CHANGE_WINDOW_S = 6
_LONG_ROW_FRACTION, _SHORT_ROW_FRACTION = 0.3, 0.06
"""Successive decisions are nearly equal, so training uses a sample of them."""

type _ScoredTrials = Sequence[tuple[Trials, FloatArray]]


def fit_calibrator(households: Sequence[Trials]) -> Network:
    """Return a network whose output is a log-likelihood ratio: each household weighs both hypotheses equally."""
    rng, inputs, labels, weights = np.random.default_rng(0), [], [], []
    for trials in households:
        statistics = trials.statistics[1:]
        is_genuine = trials.wearers[1:, None, None, None] == np.arange(statistics.shape[-2])
        fractions = np.zeros(statistics.shape[:-1])
        fractions[:, :, LONG], fractions[:, :, SHORT] = _LONG_ROW_FRACTION, _SHORT_ROW_FRACTION
        # Large households have many more impostor trials than they need.
        is_sampled = rng.random(fractions.shape) < fractions / np.where(is_genuine, 1, statistics.shape[-2] ** 0.5)
        inputs.append(statistics[is_sampled])
        labels.append(np.broadcast_to(is_genuine, is_sampled.shape)[is_sampled].astype(np.intp))
        class_weights = 1 / np.bincount(labels[-1], minlength=2).clip(1)
        if trials.activity_condition == "per_person":
            # People who enrolled in other activities show nothing about an impostor in this one.
            class_weights[1] /= compute_impostor_weight(statistics.shape[-2])
        weights.append(class_weights[labels[-1]])
    all_weights = np.concatenate(weights)
    return fit_network(
        np.concatenate(inputs), np.concatenate(labels), (64, 32), 4, all_weights / all_weights.mean(), 1e-3
    )


def fit_policy(households: Sequence[Trials], calibrator: Network) -> tuple[Network, dict[str, Thresholds]]:
    """Return the change detector, and the thresholds for each head set."""
    scored = [(trials, calibrator.compute_logits(trials.statistics)[..., 0]) for trials in households]
    by_set = {name: [pair for pair in scored if pair[0].set_name == name] for name in HEAD_SETS}
    identify = {
        name: _find_worst_quantile(own, _get_impostor_odds, FALSE_ACCEPT_RATES[name]) for name, own in by_set.items()
    }
    detector, change = _fit_change_detector(scored, identify)
    thresholds = {}
    for name, own in by_set.items():
        familiar = [pair for pair in own if pair[0].activity_condition != "changed"]
        reject = -_find_worst_quantile(familiar, _get_negated_genuine_ratios, FALSE_REJECT_RATE)
        distances = [trials.statistics[1, _IS_SETTLED, LONG, 0, ACTIVITY_DISTANCE] for trials, _ in familiar]
        thresholds[name] = Thresholds(
            identify[name], reject, change, float(np.quantile(distances, 1 - ABSTENTION_RATE))
        )
    return detector, thresholds


def _get_impostor_odds(trials: Trials, log_ratios: FloatArray) -> FloatArray:
    return np.asarray(compute_log_odds(log_ratios[trials.wearers == IMPOSTOR]).max(axis=1))


def _get_negated_genuine_ratios(trials: Trials, log_ratios: FloatArray) -> FloatArray:
    return np.asarray(-log_ratios[trials.wearers != IMPOSTOR][1:, _IS_SETTLED].max(axis=-1))


def _find_worst_quantile(
    scored: _ScoredTrials, get_scores: Callable[[Trials, FloatArray], FloatArray], rate: float
) -> float:
    """Return the threshold that at most the fraction `rate` of the scores exceeds in each condition."""
    by_condition = defaultdict(list)
    for trials, log_ratios in scored:
        for condition in (trials.channel_condition, trials.activity_condition):
            by_condition[condition].append(get_scores(trials, log_ratios[:, :, LONG]).ravel())
    return max(float(np.quantile(np.concatenate(scores), 1 - rate)) for scores in by_condition.values())


def _fit_change_detector(scored: _ScoredTrials, identify: Mapping[str, float]) -> tuple[Network, float]:
    """Fit to the decisions at which the person had been named, before and after a hand-over."""
    is_after = DECISION_TIMES_S > HANDOVER_S
    changed, unchanged = [], []
    for trials, own in scored:
        for stream, (person, statistics) in enumerate(zip(trials.wearers, trials.change_statistics, strict=False)):
            rows = statistics[:, person].copy()
            rows[:, :2] = own[stream, :, :, person]
            was_named = np.maximum.accumulate(rows[:, LONG]) > identify[trials.set_name]
            if stream:
                unchanged.append(rows[was_named])
            else:
                changed.append(rows[was_named & is_after & (DECISION_TIMES_S <= HANDOVER_S + _CHANGE_WINDOW_S)])
    inputs = np.concatenate(unchanged + changed)
    labels = (np.arange(len(inputs)) >= sum(map(len, unchanged))).astype(np.intp)
    detector = fit_network(inputs, labels, (16,), 6)
    return detector, float(np.quantile(detector.compute_logits(inputs[labels == 0]), 1 - FALSE_CHANGE_RATE))
