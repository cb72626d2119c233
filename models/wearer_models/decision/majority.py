"""The papers' decision rule: a majority vote over the predictions for each block and sensor group."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from wearer_models.core.arrays import Float64Array, IndexArray
from wearer_models.core.decision import Decision

type Prediction = tuple[int, float]
"""A person index, and the probability that a classifier assigned to it."""


def find_majority(person_indexes: IndexArray, probabilities: Float64Array) -> int:
    """Return the most frequent of `person_indexes`. The largest sum of `probabilities` breaks a tie.

    >>> find_majority(np.array([2, 0, 2, 1, 1]), np.array([0.3, 0.9, 0.3, 0.4, 0.4]))
    1
    """
    return _find_winner(np.bincount(person_indexes), np.bincount(person_indexes, probabilities).astype(float))


def _find_winner(counts: IndexArray, probability_sums: Float64Array) -> int:
    return int(np.where(counts == counts.max(), probability_sums, -np.inf).argmax())


class MajorityVote:
    """The vote over the predictions in the last `window_s` seconds of one stream."""

    def __init__(self, person_count: int, window_s: float) -> None:
        self._window_s = window_s
        self._votes: deque[tuple[float, int, float]] = deque()
        self._counts, self._probability_sums = np.zeros(person_count, np.intp), np.zeros(person_count)

    def clear_votes(self) -> None:
        self._votes.clear()
        self._counts[:], self._probability_sums[:] = 0, 0

    def add_block(self, time_s: float, predictions: Mapping[str, Prediction]) -> Decision:
        """Add the `predictions`, by sensor group, for the block that ends at `time_s`, and return the decision."""
        while self._votes and self._votes[0][0] <= time_s - self._window_s:
            _, person, probability = self._votes.popleft()
            self._counts[person] -= 1
            self._probability_sums[person] -= probability
        for person, probability in predictions.values():
            self._votes.append((time_s, person, probability))
            self._counts[person] += 1
            self._probability_sums[person] += probability
        if not self._votes:
            return Decision(time_s, None, {}, None, 0.0, "listening", np.zeros(len(self._counts)))

        by_group = {group: person for group, (person, _) in predictions.items()}
        prediction = find_majority(*map(np.array, zip(*predictions.values(), strict=True))) if predictions else None
        winner, fractions = _find_winner(self._counts, self._probability_sums), self._counts / len(self._votes)
        # The second term is at most one vote, so it only breaks ties, as `_find_winner` does.
        scores = (self._counts + self._probability_sums / len(self._votes)) / (len(self._votes) + 1)
        confidence = float(fractions[winner])
        return Decision(time_s, prediction, by_group, winner, confidence, "identified", fractions, scores=scores)
