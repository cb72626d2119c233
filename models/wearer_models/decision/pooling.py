"""A closed-set decision rule that keeps every person's score: the geometric mean of the blocks' probabilities."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wearer_models.core.arrays import Float64Array
from wearer_models.core.channels import SENSOR_GROUPS
from wearer_models.core.decision import Decision
from wearer_models.core.features import Features
from wearer_models.core.frames import GROUP_BY_FEATURE_SET

type BlockProbabilities = Mapping[str, Float64Array]
"""The probability of each person, by the name of a sensor group or of a feature set of `core.frames`."""

_PROBABILITY_FLOOR = 0.001
"""Added to each probability, so that a single block cannot exclude a person."""


def get_sensor_group(set_name: str) -> str:
    """Return the sensor group of a key of `BlockProbabilities`."""
    return GROUP_BY_FEATURE_SET.get(set_name, set_name)


class PoolingIdentifier:
    """Pools the results of `predict_blocks`, one per row of features, over the last `window_s` seconds of a stream."""

    def __init__(
        self, predict_blocks: Callable[[Features], Sequence[BlockProbabilities]], person_count: int, window_s: float
    ) -> None:
        self._predict_blocks, self._window_s = predict_blocks, window_s
        self._entries: deque[tuple[float, Float64Array]] = deque()
        self._log_sums = np.zeros(person_count)

    def identify_blocks(self, features: Features) -> list[Decision]:
        blocks = zip(features.time_s.tolist(), features.headset_off, self._predict_blocks(features), strict=True)
        return [self._add_block(*block) for block in blocks]

    def _add_block(self, time_s: float, headset_off: bool, probabilities: BlockProbabilities) -> Decision:
        if headset_off:
            self._entries.clear()
            self._log_sums[:] = 0
        while self._entries and self._entries[0][0] <= time_s - self._window_s:
            self._log_sums -= self._entries.popleft()[1]
        rows_by_group: dict[str, list[Float64Array]] = {group: [] for group in SENSOR_GROUPS}
        for set_name, row in probabilities.items():
            rows_by_group[get_sensor_group(set_name)].append(row)
        logs = {group: np.log(np.add(rows, _PROBABILITY_FLOOR)) for group, rows in rows_by_group.items() if rows}
        prediction = None
        if logs:
            block_logs = np.concatenate(list(logs.values())).mean(axis=0)
            prediction = int(block_logs.argmax())
            self._entries.append((time_s, block_logs))
            self._log_sums += block_logs
        if not self._entries:
            return Decision(time_s, None, {}, None, 0.0, "listening", np.zeros(len(self._log_sums)))
        mean_logs = self._log_sums / len(self._entries)
        scores, winner = mean_logs - np.logaddexp.reduce(mean_logs), int(mean_logs.argmax())
        by_group, pooled = {group: int(rows.sum(axis=0).argmax()) for group, rows in logs.items()}, np.exp(scores)
        return Decision(time_s, prediction, by_group, winner, pooled.item(winner), "identified", pooled, scores=scores)
