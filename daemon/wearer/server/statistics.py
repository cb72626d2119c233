"""Counters and sample rates of a stream, for `status`, `doctor` and `watch`."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from wearer_models.core.channels import PARTS, SENSOR_GROUPS

_ROWS_PER_BATCH = 16


class StreamStatistics:
    """Counts received and lost samples, and keeps `_ROWS_PER_BATCH` rows of each recent batch to estimate rates."""

    def __init__(self) -> None:
        self.sample_count = self.dropped_count = self.upstream_gap_count = 0
        self.silent_s = 0.0
        self._next_seq = self._previous_sample_count = 0
        self._batches: deque[tuple[float, int, NDArray[np.float32]]] = deque(maxlen=6)

    def count_sample(self, seq: int, follows_upstream_gap: bool) -> None:
        if seq != self._next_seq:
            self.count_gap(seq)
        self._next_seq = seq + 1
        self.sample_count += 1
        self.upstream_gap_count += follows_upstream_gap

    def count_gap(self, seq: int) -> None:
        """Count the sequence numbers that were skipped before `seq`.

        Samples before the first received one were not lost in transit, and a publisher may restart its count.
        """
        if self.sample_count and seq > self._next_seq:
            self.dropped_count = min(self.dropped_count + seq - self._next_seq, 2**63)

    def advance_time(self, elapsed_s: float) -> None:
        self.silent_s = self.silent_s + elapsed_s if self.sample_count == self._previous_sample_count else 0.0
        self._previous_sample_count = self.sample_count

    def add_batch(self, duration_s: float, values: NDArray[np.float32]) -> None:
        self._batches.append((duration_s, len(values), values[:: -(-len(values) // _ROWS_PER_BATCH)].copy()))

    def measure_groups(self) -> tuple[dict[str, float], list[str]]:
        """Return each sensor group's sample rate in Hz, and the groups whose values are present but constant."""
        rates_hz, frozen_groups = dict.fromkeys(SENSOR_GROUPS, 0.0), []
        if duration_s := sum(duration_s for duration_s, _, _ in self._batches):
            rows = np.concatenate([subset for _, _, subset in self._batches])
            weights = np.concatenate([np.full(len(subset), count / len(subset)) for _, count, subset in self._batches])
            for group in SENSOR_GROUPS:
                part_values = [rows[:, p.columns] for p in PARTS.values() if p.group == group and p.name != "ipd"]
                masks = [~np.isnan(values).all(axis=1) for values in part_values]
                rates_hz[group] = round(float(weights[np.any(masks, axis=0)].sum()) / duration_s, 1)
                part_bits = [values[mask].view(np.uint32) for values, mask in zip(part_values, masks, strict=True)]
                if rates_hz[group] and duration_s >= 1.0 and all((bits == bits[:1]).all() for bits in part_bits):
                    frozen_groups.append(group)
        return rates_hz, frozen_groups
