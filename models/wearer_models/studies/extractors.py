"""Extractors that compute a study's inputs from a recording's samples, with the daemon's own feature pipeline."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from wearer_models.core.arrays import ArrayMap, Float64Array
from wearer_models.core.clock import StreamClock
from wearer_models.core.features import Features, concatenate_features
from wearer_models.core.protocols import Recipe
from wearer_models.core.samples import Samples
from wearer_models.defences.defence import Defence
from wearer_models.recipes.pipeline import extract_features

MAX_INTERVAL_S = 0.1
"""A longer interval between samples adds only this much to the tracked time, by which clips are cut."""


@dataclass(frozen=True)
class DurationExtractor:
    def __call__(self, batches: Iterable[Samples]) -> ArrayMap:
        clock, tracked_s = StreamClock(), 0.0
        for _, tracked_times_s in _compute_tracked_times(batches, clock):
            tracked_s = tracked_times_s[-1]
        return {"duration_s": np.array(clock.elapsed_s), "gap_duration_s": np.array(clock.elapsed_s - tracked_s)}


@dataclass(frozen=True)
class FeatureExtractor:
    """Extracts the features of a whole recording or, with `clip_duration_s`, of clips that are each a new stream."""

    recipe: Recipe
    clip_duration_s: float | None = None
    clip_indexes: tuple[int, ...] = ()
    """Selects among the recording's consecutive clips."""
    transform: Defence | None = None
    seed: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return repr((self.recipe.feature_key, self.clip_duration_s, self.clip_indexes, self.transform, self.seed))

    def __call__(self, batches: Iterable[Samples]) -> ArrayMap:
        if self.transform:
            batches = self.transform.transform_batches(batches, self.seed)
        inputs: Iterable[Iterable[Samples]] = [batches]
        if self.clip_duration_s is not None:
            inputs = select_clips(batches, self.clip_duration_s, self.clip_indexes)
        streams = [extract_features(self.recipe, stream_batches) for stream_batches in inputs]
        return {**concatenate_features(streams).to_arrays(), "offsets": np.cumsum([0, *map(len, streams)])}


def split_streams(arrays: ArrayMap) -> list[Features]:
    """Return the features of each stream in `arrays`, the result of a `FeatureExtractor`."""
    features = Features.from_arrays(arrays)
    return [features[start:stop] for start, stop in pairwise(arrays["offsets"].tolist())]


def select_clips(
    batches: Iterable[Samples], clip_duration_s: float, clip_indexes: Collection[int]
) -> Iterator[Iterator[Samples]]:
    """Split `batches` into clips of `clip_duration_s` of tracked time, and yield the batches of `clip_indexes`."""
    for clip_index, pairs in groupby(_split_into_clips(batches, clip_duration_s), key=lambda pair: pair[0]):
        if clip_index in clip_indexes:
            yield (batch for _, batch in pairs)
        if clip_index >= max(clip_indexes, default=0):
            return


def _split_into_clips(batches: Iterable[Samples], clip_duration_s: float) -> Iterator[tuple[int, Samples]]:
    for batch, tracked_times_s in _compute_tracked_times(batches, StreamClock()):
        indexes, starts = np.unique(tracked_times_s // clip_duration_s, return_index=True)
        for clip_index, (start, stop) in zip(indexes.tolist(), pairwise([*starts.tolist(), len(batch)]), strict=True):
            yield int(clip_index), batch[start:stop]


def _compute_tracked_times(batches: Iterable[Samples], clock: StreamClock) -> Iterator[tuple[Samples, Float64Array]]:
    gap_duration_s = 0.0
    for batch in filter(None, batches):
        previous_s, elapsed_s = clock.elapsed_s, clock.convert_timestamps(batch.time)
        gaps_s = gap_duration_s + np.maximum(np.diff(elapsed_s, prepend=previous_s) - MAX_INTERVAL_S, 0).cumsum()
        gap_duration_s = gaps_s[-1]
        yield batch, elapsed_s - gaps_s
