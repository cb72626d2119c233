"""Feeds a `Backend`'s frames to an `OpenSetPolicy`, and starts over when the wear is interrupted."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.channels import SENSOR_GROUPS
from wearer_models.core.decision import AbstentionReason, Decision
from wearer_models.core.features import Features
from wearer_models.core.frames import STATIONARY_SET, count_frames_per_step, get_usable_frames
from wearer_models.core.protocols import Recipe
from wearer_models.core.scoring import Backend, ScoredFrame
from wearer_models.decision.policy import OpenSetPolicy

_STATIONARY_TIMEOUT_S, _SILENCE_TIMEOUT_S = 1.5, 3.0
"""After this long on a desk, or without evidence, anyone may be wearing the headset."""
_BRIEF_BREAK_S = 10.0
"""A shorter break is more likely lost tracking or a loading screen than a hand-over."""
_FAULT_HISTORY_S = 5.0
_INCONCLUSIVE_AFTER_S = 20.0


class OpenSetIdentifier:
    def __init__(self, recipe: Recipe, backend: Backend) -> None:
        self._recipe, self._backend = recipe, backend
        self._frames_per_step = count_frames_per_step(recipe.hop_s)
        self._frame_s = recipe.hop_s / self._frames_per_step
        self._policy = OpenSetPolicy(backend)
        self._block_steps: deque[tuple[float, dict[str, FloatArray]]] = deque()
        self._faults: deque[AbstentionReason | None] = deque(maxlen=round(_FAULT_HISTORY_S / self._frame_s))
        self._last_evidence_s = -math.inf

    def identify_blocks(self, features: Features) -> list[Decision]:
        frames = self._backend.score_frames(features)
        stationary = set(get_usable_frames(features, STATIONARY_SET, self._recipe.hop_s)[0])
        decisions = []
        for step, time_s in enumerate(features.time_s.tolist()):
            if features.headset_off[step]:
                self._reset_session(None)
            start, stop = step * self._frames_per_step, (step + 1) * self._frames_per_step
            for index in range(start, stop):
                self._add_frame(time_s - (stop - 1 - index) * self._frame_s, frames[index], index in stationary)
            decisions.append(self._create_decision(time_s, self._sum_block_scores(time_s, frames[start:stop])))
        return decisions

    def _reset_session(self, predecessor: OpenSetPolicy | None) -> None:
        self._policy = OpenSetPolicy(self._backend, predecessor)
        self._block_steps.clear()

    def _add_frame(self, end_s: float, frame: ScoredFrame, is_stationary: bool) -> None:
        self._faults.append(frame.fault)
        silence_s = end_s - self._last_evidence_s - (self._frame_s if frame.rows else 0.0)
        if silence_s > (_STATIONARY_TIMEOUT_S if is_stationary else _SILENCE_TIMEOUT_S) - 1e-6:
            self._reset_session(self._policy if silence_s <= _BRIEF_BREAK_S else None)
        if frame.rows:
            self._last_evidence_s = end_s
            self._policy.add_frame(frame.rows, self._frame_s)

    def _create_decision(self, time_s: float, scores: dict[str, FloatArray]) -> Decision:
        by_group = {group: int(scores[group].argmax()) for group in SENSOR_GROUPS if group in scores}
        prediction = int(np.add.reduce(list(scores.values())).argmax()) if scores else None
        evidence, state = self._policy.evidence, self._policy.state
        reason = (self._find_fault() or (evidence.reason if evidence else None)) if state == "listening" else None
        if evidence is None:
            return Decision(
                time_s, prediction, by_group, None, 0.0, state, np.zeros(self._backend.person_count), reason
            )
        if state == "listening" and not reason and evidence.duration_s >= _INCONCLUSIVE_AFTER_S:
            reason = "inconclusive"
        probabilities = self._policy.compute_probabilities(evidence)
        person = int(probabilities.argmax())
        confidence, ratios = float(probabilities[person]), evidence.log_ratios.astype(float)
        return Decision(time_s, prediction, by_group, person, confidence, state, probabilities, reason, ratios)

    def _find_fault(self) -> AbstentionReason | None:
        """Return the fault of most recent frames, if there is one."""
        return max(self._faults, key=self._faults.count) if any(self._faults) else None

    def _sum_block_scores(self, time_s: float, frames: Sequence[ScoredFrame]) -> dict[str, FloatArray]:
        """Sum the scores of the block that ends at `time_s`, for the groups present in `frames`, its last step."""
        steps, latest = self._block_steps, dict(frames[0].scores)
        for frame in frames[1:]:
            latest |= {group: latest.get(group, 0.0) + scores for group, scores in frame.scores.items()}
        while steps and steps[0][0] < time_s - self._recipe.block_s + self._recipe.hop_s / 2:
            steps.popleft()
        sums = {group: sum((old[group] for _, old in steps if group in old), new) for group, new in latest.items()}
        steps.append((time_s, latest))
        return sums
