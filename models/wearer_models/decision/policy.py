"""When to give a name, keep it and withdraw it."""

import math
from collections.abc import Mapping

import numpy as np

from wearer_models.core.arrays import Float64Array, FloatArray
from wearer_models.core.decision import DecisionState
from wearer_models.core.scoring import Backend, Evidence, compute_impostor_weight, compute_log_odds

MIN_IDENTIFY_S, MIN_REJECT_S = 3.0, 6.0
"""The least evidence for each state."""
_FALSE_ACCEPT_PERIOD_S = 60.0
"""`Thresholds.identify` holds for this long. It then rises, as each further period gives an impostor a chance."""
_CANDIDATE_TIMEOUT_S, _CANDIDATE_TIME_FACTOR = 600.0, 16.0
"""A person stays a candidate for this long after a name, or for this many times as long as they have led."""
_NAMING_ODDS = 6.0
"""The confidence at the naming threshold, as odds. That is a prior of about nine impostors in ten wearers."""


class OpenSetPolicy:
    """The state of one uninterrupted period of wear, in which the wearer may still change."""

    def __init__(self, backend: Backend, predecessor: OpenSetPolicy | None = None) -> None:
        """`predecessor` is the policy before a brief break, whose candidates still count."""
        self._scorer, self._worn_s = backend.create_scorer(), 0.0
        self.state: DecisionState = "listening"
        self.evidence: Evidence | None = None
        self._previous_person: int | None = predecessor._previous_person if predecessor else None
        self._candidates: dict[int, float] = predecessor._candidates if predecessor else {}
        """The remaining seconds of each person whom a new name must rule out, with as much evidence as it needs itself.

        A new task can make someone resemble another person, but seldom makes them unlike themselves as well.
        """

    def add_frame(self, rows: Mapping[str, FloatArray], duration_s: float) -> None:
        self._scorer.add_frame(rows, duration_s)
        self._worn_s += duration_s
        self.evidence = evidence = self._scorer.compute_evidence()
        has_changed = evidence.change_scores > evidence.thresholds.change
        if self.state == "identified" and has_changed[self._previous_person]:
            self._scorer.truncate_history()
            self.state, self.evidence, self._worn_s = "listening", self._scorer.compute_evidence(), 0.0
            return
        top = int(evidence.log_ratios.argmax())
        if evidence.can_identify and not has_changed[top] and self._is_convincing(evidence, top):
            self.state, self._previous_person = "identified", top
            self._candidates = {top: _CANDIDATE_TIMEOUT_S}
            return
        is_rejected = evidence.duration_s >= MIN_REJECT_S and evidence.log_ratios[top] < evidence.thresholds.reject
        self.state = "unknown" if evidence.can_reject and is_rejected else "listening"
        self._update_candidates(evidence, top, duration_s)

    def compute_probabilities(self, evidence: Evidence) -> Float64Array:
        """Return each person's probability of being the wearer, allowing for an impostor."""
        weights = np.exp(evidence.log_ratios, dtype=float) / compute_impostor_weight(len(evidence.log_ratios))
        if self.state == "identified":
            # A name that is being kept was given on evidence that has faded since.
            weights[self._previous_person] = max(weights.max(), math.exp(evidence.thresholds.identify))
        else:
            weights[evidence.ranking_scores.argsort()] = np.sort(weights)
        return np.asarray(weights / (weights.sum() + math.exp(evidence.thresholds.identify) / _NAMING_ODDS))

    def _is_convincing(self, evidence: Evidence, top: int) -> bool:
        log_odds = float(compute_log_odds(evidence.log_ratios))
        if top == self._previous_person and self.state == "identified":
            return log_odds > 0
        if min(evidence.duration_s * 1.05, self._worn_s + 1e-6) < MIN_IDENTIFY_S:
            return False
        if top == self._previous_person:
            return log_odds >= evidence.thresholds.identify
        if log_odds < evidence.thresholds.identify + math.log(max(self._worn_s / _FALSE_ACCEPT_PERIOD_S, 1)):
            return False
        return all(
            evidence.log_ratios[other] < -evidence.thresholds.identify for other in self._candidates.keys() - {top}
        )

    def _update_candidates(self, evidence: Evidence, top: int, duration_s: float) -> None:
        candidates = {person: left_s - duration_s for person, left_s in self._candidates.items() if left_s > duration_s}
        # An early lead rests on too little evidence to hold up another name.
        if self._worn_s > _FALSE_ACCEPT_PERIOD_S and compute_log_odds(evidence.log_ratios) > 0:
            candidates[top] = min(candidates.get(top, 0.0) + _CANDIDATE_TIME_FACTOR * duration_s, _CANDIDATE_TIMEOUT_S)
        self._candidates = candidates
        if self._previous_person not in candidates:
            self._previous_person = None
