"""Splits a stream into steps by the timestamps of its samples."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from wearer_models.core.arrays import Float32Array, Float64Array
from wearer_models.core.channels import CHANNEL_COUNT
from wearer_models.core.clock import StreamClock
from wearer_models.core.samples import BREAK_MARKERS, HEADSET_OFF, Samples
from wearer_models.core.steps import MAX_RATE_HZ, Step


class Segmenter:
    """Splits one stream into steps of `hop_s` seconds, independently of how its samples are batched."""

    def __init__(self, hop_s: float) -> None:
        self._hop_s = hop_s
        self._clock = StreamClock()
        capacity = int(hop_s * MAX_RATE_HZ) + 3
        # Double buffering: the first samples of the next step must not overwrite the step just returned.
        self._buffers = [(np.empty(capacity), np.empty((capacity, CHANNEL_COUNT), np.float32)) for _ in range(2)]
        self._buffered_count = 0
        self._last_tick = -1.0
        self._grid_start_s: float | None = None
        self._step_index = 0.0
        self._after_break = False

    @property
    def next_boundary_timestamp(self) -> float:
        """A sample with a lower timestamp completes no step, unless it has a marker or restarts the clock."""
        if self._grid_start_s is None:
            return -np.inf
        return self._clock.get_timestamp(self._grid_start_s + (self._step_index + 1) * self._hop_s) - 1e-6

    def add_samples(self, samples: Samples) -> list[Step]:
        """Return the steps that `samples` complete."""
        steps: list[Step] = []
        breaks = {row: marker for row, marker in samples.markers.items() if marker in BREAK_MARKERS}
        for start, stop in pairwise(sorted({0, *breaks, len(samples)})):
            if start:
                # The samples after the break may overwrite the buffers before the caller reads these steps.
                steps = [_copy_step(step) if self._is_buffered(step) else step for step in steps]
            if start in breaks:
                steps += map(_copy_step, self._handle_break(breaks[start] == HEADSET_OFF))
            steps += self._split_samples(samples.time[start:stop], samples.values[start:stop])
        return steps

    def flush_steps(self) -> list[Step]:
        """Return the incomplete step if it covers at least half a hop, and reset the step grid."""
        steps = []
        if self._buffered_count and self._grid_start_s is not None:
            end_s = self._clock.elapsed_s
            if end_s - (self._grid_start_s + self._step_index * self._hop_s) >= self._hop_s / 2:
                steps.append(replace(self._create_step(*self._swap_buffers()), end_s=end_s))
        self._buffered_count, self._grid_start_s, self._step_index = 0, None, 0.0
        return steps

    def _handle_break(self, headset_off: bool) -> list[Step]:
        steps = self.flush_steps()
        self._after_break = True
        if headset_off:
            time, values = self._buffers[0]
            steps.append(Step(self._clock.elapsed_s, self._clock.elapsed_s, time[:0], values[:0], True, True))
        return steps

    def _split_samples(self, timestamps: Float64Array, values: Float32Array) -> list[Step]:
        time = self._clock.convert_timestamps(timestamps)
        ticks = np.floor(time * MAX_RATE_HZ)
        is_new_tick = np.empty(len(ticks), bool)
        is_new_tick[0] = ticks[0] > self._last_tick
        np.greater(ticks[1:], ticks[:-1], out=is_new_tick[1:])
        self._last_tick = ticks[-1]
        if not is_new_tick.all():
            time, values = time[is_new_tick], values[is_new_tick]
            if not len(time):
                return []
        if self._grid_start_s is None:
            self._grid_start_s = float(time[0])

        step_indexes = np.floor((time - self._grid_start_s) / self._hop_s)
        boundaries = [0, *(np.flatnonzero(step_indexes[1:] != step_indexes[:-1]) + 1).tolist(), len(time)]
        steps = []
        for start, stop in pairwise(boundaries):
            if self._buffered_count and step_indexes[start] != self._step_index:
                steps.append(self._create_step(*self._swap_buffers()))
            self._step_index = float(step_indexes[start])
            if self._buffered_count or stop == len(time):
                self._buffer_samples(time[start:stop], values[start:stop])
            else:
                steps.append(self._create_step(time[start:stop], values[start:stop]))
        return steps

    def _buffer_samples(self, time: Float64Array, values: Float32Array) -> None:
        time_buffer, value_buffer = self._buffers[0]
        rows = slice(self._buffered_count, self._buffered_count + len(time))
        time_buffer[rows], value_buffer[rows] = time, values
        self._buffered_count = rows.stop

    def _swap_buffers(self) -> tuple[Float64Array, Float32Array]:
        """Return views of the buffered samples, and switch to the other buffer."""
        (time, values), row_count = self._buffers[0], self._buffered_count
        self._buffers.reverse()
        self._buffered_count = 0
        return time[:row_count], values[:row_count]

    def _create_step(self, time: Float64Array, values: Float32Array) -> Step:
        assert self._grid_start_s is not None
        start_s = self._grid_start_s + self._step_index * self._hop_s
        after_break, self._after_break = self._after_break, False
        return Step(start_s, start_s + self._hop_s, time, values, after_break)

    def _is_buffered(self, step: Step) -> bool:
        return any(step.time.base is time for time, _ in self._buffers)


def _copy_step(step: Step) -> Step:
    return replace(step, time=step.time.copy(), values=step.values.copy())
