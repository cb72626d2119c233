"""Finds the blocks of one stream in which a person wears the headset, from one change of wearer to the next.

An identifier names a new wearer late, and revokes the name late. So it runs forwards and backwards in time: the two
passes bracket each change, and the largest shift of the features' means between them locates it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wearer_models.core.arrays import BoolArray, Float32Array, IndexArray
from wearer_models.core.decision import Decision
from wearer_models.core.features import Features
from wearer_models.core.protocols import Model
from wearer_models.evaluation.splits import find_usable_blocks

_RESTART_INTERVAL_S = 15.0
_MAX_GAP_S = 8.0
"""A shorter gap between two intervals is included."""
_BRACKET_MARGIN_S = 20.0
"""How far beyond the outermost identified block a change of wearer may lie."""
_CONTEXT_S = 20.0
"""The time on each side of a bracket from which the means are estimated too."""
_MAX_PADDING_S = 2.0
"""The unusable time next to an interval that is included."""


@dataclass(frozen=True)
class _Timeline:
    """The usable blocks of a stream, in one direction of time."""

    matrix: Float32Array
    is_break: BoolArray
    """The stream starts or is interrupted before this block."""
    is_identified: BoolArray
    """The pass in this direction identifies the person."""
    is_rejected: BoolArray
    """The pass in this direction identifies someone else, or reports an impostor."""


def find_presence(model: Model, features: Features, person_index: int) -> list[tuple[float, float]]:
    """Return the intervals of `features`, in seconds, in which `person_index` is the wearer."""
    hop_s = model.recipe.hop_s
    if not len(rows := np.flatnonzero(find_usable_blocks(model.recipe, features))):
        return []
    forward = _create_timeline(model, features, person_index)
    backward = _create_timeline(model, _reverse_features(features), person_index)
    is_present = forward.is_identified | backward.is_identified[::-1]
    ends_s = features.time_s[rows]
    starts_s = ends_s - hop_s
    intervals: list[tuple[float, float]] = []
    for first, end in find_true_runs(is_present):
        start = _locate_change(forward, first, end, hop_s)
        stop = len(rows) - _locate_change(backward, len(rows) - end, len(rows) - first, hop_s)
        start, stop = (start, stop) if start < stop else (first, end)
        start_s = max(starts_s[start] - _MAX_PADDING_S, ends_s[start - 1]) if start else 0.0
        stop_s = min(ends_s[stop - 1] + _MAX_PADDING_S, starts_s[stop]) if stop < len(rows) else np.inf
        while intervals and start_s - intervals[-1][1] < _MAX_GAP_S:
            previous_start_s, previous_stop_s = intervals.pop()
            start_s, stop_s = min(start_s, previous_start_s), max(stop_s, previous_stop_s)
        intervals.append((float(start_s), float(stop_s)))
    return intervals


def find_true_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the first index, and the index after the last, of each run of true values in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _reverse_features(features: Features) -> Features:
    reversed_features, time_s = features[::-1], features.time_s
    headset_off = np.concatenate([[False], reversed_features.headset_off[:-1]])
    return Features(time_s[0] + time_s[-1] - reversed_features.time_s, headset_off, reversed_features.sets)


def _identify_with_restarts(model: Model, features: Features, person_index: int) -> Iterator[Decision]:
    """Yield the decisions. Every `_RESTART_INTERVAL_S`, an identifier that does not favor the person is replaced.

    The evidence of an earlier wearer would otherwise delay or prevent the identification.
    """
    identifier, block_count = model.create_identifier(), max(round(_RESTART_INTERVAL_S / model.recipe.hop_s), 1)
    for start in range(0, len(features), block_count):
        decisions = identifier.identify_blocks(features[start : start + block_count])
        yield from decisions
        if decisions[-1].state == "unknown" or decisions[-1].top_person_index != person_index:
            identifier = model.create_identifier()


def _create_timeline(model: Model, features: Features, person_index: int) -> _Timeline:
    rows: IndexArray = np.flatnonzero(find_usable_blocks(model.recipe, features))
    decisions = list(_identify_with_restarts(model, features, person_index))
    is_identified = np.array([d.state == "identified" and d.top_person_index == person_index for d in decisions])
    is_rejected = ~is_identified & [decision.state != "listening" for decision in decisions]
    is_break = np.diff(features.time_s[rows], prepend=-np.inf) > model.recipe.hop_s + _MAX_PADDING_S
    is_break |= np.diff(np.cumsum(features.headset_off)[rows], prepend=0) > 0
    matrix = np.hstack([matrix[rows] for matrix in features.sets.values()])
    return _Timeline(matrix, is_break, is_identified[rows], is_rejected[rows])


def _locate_change(timeline: _Timeline, first: int, end: int, hop_s: float) -> int:
    """Return the first block of the wearer whom a pass identifies in each block from `first` up to `end`."""
    identified = first + np.flatnonzero(timeline.is_identified[first:end])
    latest = int(identified[0]) if len(identified) else end - 1
    earliest = max(first - round(_BRACKET_MARGIN_S / hop_s), 0)
    if len(breaks := earliest + np.flatnonzero(timeline.is_break[earliest : first + 1])):
        earliest = int(breaks[-1])
        if not timeline.is_rejected[earliest:first].any():
            return earliest
    context = round(_CONTEXT_S / hop_s)
    offset = earliest if len(breaks) else max(earliest - context, 0)
    shifts = _compute_mean_shifts(timeline.matrix[offset : min(latest + context, end)])
    return earliest + int(shifts[earliest - offset : latest - offset + 1].argmax())


def _compute_mean_shifts(matrix: Float32Array) -> Float32Array:
    """Return, per row, the sum of the squared shares of the columns' variances that a change of mean there explains.

    Squaring favors a few features that change completely, such as the height, over many that drift.
    """
    is_valid = ~np.isnan(matrix)
    counts = np.maximum(is_valid.sum(axis=0), 1)
    deviations = np.where(is_valid, matrix - np.nansum(matrix, axis=0) / counts, 0)
    sums_before, counts_before = deviations.cumsum(axis=0) - deviations, is_valid.cumsum(axis=0) - is_valid
    explained = sums_before**2 * counts / np.maximum(counts_before * (counts - counts_before), 1)
    shares = explained / np.maximum((deviations**2).sum(axis=0), 1e-12)
    return np.asarray((shares**2).sum(axis=1), np.float32)
