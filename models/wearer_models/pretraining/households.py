"""Simulates households from people whom the embedder has not seen, and computes their trial statistics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wearer_models.backends.accumulator import TIME_CONSTANTS_S, FadingMean
from wearer_models.backends.gallery import Gallery
from wearer_models.backends.height import HeightScorer, compute_histogram
from wearer_models.backends.moments import Moments
from wearer_models.backends.trial_statistics import HeadGallery, combine_auxiliary_scores, compute_change_statistics
from wearer_models.core.arrays import FloatArray, IndexArray
from wearer_models.core.frames import AUXILIARY_SETS, HEIGHT_SET
from wearer_models.population.embedder import ACTIVITY, EMBEDDING, LOG_NORM, normalize_embeddings
from wearer_models.pretraining.augmentation import CHANNEL_KINDS
from wearer_models.pretraining.corpus import REMOUNTED, Excerpt, Person
from wearer_models.pretraining.embedders import FittedEmbedder

STREAM_S = 60
DECISION_TIMES_S = np.array([3, 4, 6, 8, 10, 13, 16, 20, 25, 32, 34, 36, 45, 60])
HANDOVER_S = 30
IMPOSTOR = -1

_HEAD, _CONTRACTION = "head", "contraction"
_HOUSEHOLD_SIZES = (1, 1, 1, 2, 2, 3, 4, 4, 4, 6, 9)
_ENROLLMENT_DURATIONS_S = (20, 45, 70, 90, 90, 90, 90, 90, 200, 400)
_IMPOSTOR_COUNT = 8
_CHANNEL_CONDITIONS = {"clean": 0.4, "shifted": 0.22, "mixed": 0.3, "enrolled_shifted": 0.08}
_ACTIVITY_CONDITIONS = {"same": 0.42, "new": 0.3, "per_person": 0.21, "changed": 0.07}
_CHANNELS = [name for name, kind in CHANNEL_KINDS.items() if kind.is_usable and name != "clean"]
_ACTIVITY_SHIFT_RANGE = (0.2, 2.2)
"""In units of the difference between people."""
_MAX_CONTRACTION = 0.15
"""A task prescribes some of the movement, which removes up to this fraction of what sets a person apart."""
_FLOOR_ERRORS_M = (0.0, 0.0, 0.01, 0.01, 0.02, 0.03, 0.04, 0.06, 0.1, 0.3)
_AUXILIARY_FAULT_PROBABILITY = 0.2
_UNKNOWN_CHANNEL_PROBABILITY = 0.3
_OWN_ACTIVITY_PROBABILITY = 0.7

_AGES = DECISION_TIMES_S[:, None, None] - 1 - np.arange(STREAM_S)
_FADING = np.where(_AGES >= 0, np.exp(-np.abs(_AGES) / TIME_CONSTANTS_S[:, None]), 0).reshape(-1, STREAM_S)

type _Frames = dict[str, FloatArray]
"""By feature set, a row per second, which is NaN where the set is unusable."""
type _Shift = dict[str, FloatArray]


class _Channel(NamedTuple):
    name: str
    is_known: bool
    """If false, its expert is disabled, so that the calibrator also sees channels that are not compensated."""


@dataclass(frozen=True)
class Trials:
    """The streams of one household. Stream 0 has the wearer 0, who hands over to another person at `HANDOVER_S`."""

    dataset: str
    set_name: str
    channel_condition: str
    activity_condition: str
    wearers: IndexArray
    """Per stream, a person index or `IMPOSTOR`."""
    statistics: FloatArray
    """`[stream, decision time, memory, person, statistic]`."""
    change_statistics: FloatArray
    """`[stream, decision time, person, statistic]` of the enrolled wearers, with zeros for the log-ratios."""


class HouseholdSimulator:
    """Draws households from the people in `excerpts`, who are of one dataset and have one head set."""

    def __init__(self, fitted: FittedEmbedder, excerpts: Sequence[Excerpt], rng: np.random.Generator) -> None:
        self._fitted, self._rng = fitted, rng
        self._recordings: dict[Person, list[list[Excerpt]]] = defaultdict(list)
        for excerpt in excerpts:
            if excerpt.is_first or not self._recordings[excerpt.person]:
                self._recordings[excerpt.person].append([])
            self._recordings[excerpt.person][-1].append(excerpt)
        self._people = [person for person, own in self._recordings.items() if len(own) > 1]
        self._embedded: dict[tuple[int, int, _Channel | None], FloatArray] = {}
        self._mean_embeddings: dict[tuple[Person, int], FloatArray] = {}
        self._auxiliary_frames = {
            name: frames[~np.isnan(frames[:, 0])]
            for name in AUXILIARY_SETS
            if (own := [excerpt.other_sets[name] for excerpt in excerpts if name in excerpt.other_sets])
            for frames in [np.concatenate(own)]
        }

    def draw_trials(self, activity_condition: str | None = None) -> Trials:
        """Draw one household. By default `activity_condition` is drawn too."""
        rng = self._rng
        channel_condition = _draw_key(rng, _CHANNEL_CONDITIONS)
        activity_condition = activity_condition or _draw_key(rng, _ACTIVITY_CONDITIONS)
        channel = _Channel(REMOUNTED, True)
        if channel_condition != "clean":
            channel = _Channel(str(rng.choice(_CHANNELS)), rng.random() >= _UNKNOWN_CHANNEL_PROBABILITY)
        people = [self._people[index] for index in rng.permutation(len(self._people))]
        size = min(int(rng.choice(_HOUSEHOLD_SIZES)), len(people) - 1)
        enrolled, impostors = people[:size], people[size:][:_IMPOSTOR_COUNT]
        if channel_condition == "mixed":
            impostors += [other for other in people[size:] if other.channel_group == people[0].channel_group][:2] * 2
        shifts = [{} if activity_condition == "same" else self._draw_shift()] * size
        if activity_condition == "per_person":
            shifts = [self._draw_shift() if index or rng.random() < 0.5 else {} for index in range(size)]

        duration_s, shifted_fraction = int(rng.choice(_ENROLLMENT_DURATIONS_S)), rng.choice([0, 0, 0.5, 1])
        enrollments, test_recordings = [], {}
        for index, person in enumerate(enrolled):
            recordings = self._recordings[person]
            test_recordings[person], *others = (recordings[i] for i in rng.permutation(len(recordings)))
            is_shifted = channel_condition in ("mixed", "enrolled_shifted") and (
                not index or bool(rng.random() < shifted_fraction)
            )
            excerpts = [excerpt for own in others for excerpt in own[: 1 if is_shifted else None]]
            enrollments.append(self._get_frames(excerpts, channel, is_shifted, shifts[index], 0, duration_s))
        if activity_condition == "changed":
            shifts = [self._draw_shift()] * size

        streams, wearers = [], [*enrolled[:1], *enrolled, *enrolled[: max(4 - size, 0)], *impostors]
        indexes = np.array([enrolled.index(person) if person in enrolled else IMPOSTOR for person in wearers])
        for person, index in zip(wearers, indexes.tolist(), strict=True):
            recordings = self._recordings[person]
            recording = test_recordings.get(person) or recordings[rng.integers(len(recordings))]
            is_shifted = rng.random() < 0.4 if channel_condition == "clean" else channel_condition != "enrolled_shifted"
            excerpt = recording[0 if is_shifted else rng.integers(len(recording))]
            start = int(rng.integers(max(len(excerpt.bodies[0]) - STREAM_S, 0) + 1))
            plays_own_activity = index != IMPOSTOR and rng.random() < _OWN_ACTIVITY_PROBABILITY
            shift = shifts[index if plays_own_activity else rng.integers(size)]
            streams.append(self._get_frames([excerpt], channel, is_shifted, shift, start, STREAM_S))
            self._add_faults(streams[-1])
        successor = streams[rng.choice(np.flatnonzero(indexes))]
        for name, frames in streams[0].items():
            frames[HANDOVER_S:] = successor[name][HANDOVER_S:]
        statistics = _compute_statistics(enrollments, streams, len(wearers) - len(impostors))
        return Trials(people[0].dataset, excerpt.set_name, channel_condition, activity_condition, indexes, *statistics)

    def _draw_shift(self) -> _Shift:
        """Return the mean shift of each feature set in a synthetic activity."""
        size, shifts = self._rng.uniform(*_ACTIVITY_SHIFT_RANGE), self._fitted.activity_shifts
        shift = {_HEAD: size * self._rng.normal(size=len(shifts)) @ shifts}
        shift[_CONTRACTION] = np.array(self._rng.uniform(0, _MAX_CONTRACTION))
        for name, frames in self._auxiliary_frames.items():
            shift[name] = size * np.subtract(*frames[self._rng.integers(len(frames), size=2)])
        return shift

    def _get_frames(
        self, excerpts: Sequence[Excerpt], channel: _Channel, is_shifted: bool, shift: _Shift, start: int, length: int
    ) -> _Frames:
        """Return `length` rows from `start` on. The body is the one that has `channel`, also if not `is_shifted`."""
        body = excerpts[0].person.get_body(channel.name)
        sets = {_HEAD: [self._embed_excerpt(excerpt, body, channel if is_shifted else None) for excerpt in excerpts]}
        widths = {name: frames.shape[1] for name, frames in self._auxiliary_frames.items()}
        for name, width in (widths | {HEIGHT_SET: 1} if excerpts[0].set_name == "head" else {}).items():
            sets[name] = [e.other_sets.get(name, np.full((len(e.bodies[0]), width), np.nan)) for e in excerpts]
        result = {}
        for name, pieces in sets.items():
            frames = np.concatenate(pieces)[start : start + length]
            result[name] = np.full((length, frames.shape[1]), np.nan)
            result[name][: len(frames)] = frames + (0 if name == _HEAD else shift.get(name, 0))
        if shift:
            head = result[_HEAD]
            head[:, EMBEDDING] *= np.exp(head[:, LOG_NORM, None])
            own_mean = self._compute_mean_embedding(excerpts[0].person, body)
            head[:, EMBEDDING] -= shift[_CONTRACTION] * own_mean
            head[:, : ACTIVITY.stop] += shift[_HEAD]
            normalize_embeddings(head)
        return result

    def _compute_mean_embedding(self, person: Person, body: int) -> FloatArray:
        if (person, body) not in self._mean_embeddings:
            rows = np.concatenate([self._embed_excerpt(own[0], body, None) for own in self._recordings[person]])
            self._mean_embeddings[person, body] = np.nanmean(rows[:, EMBEDDING] * np.exp(rows[:, LOG_NORM, None]), 0)
        return self._mean_embeddings[person, body]

    def _embed_excerpt(self, excerpt: Excerpt, body: int, channel: _Channel | None) -> FloatArray:
        if (key := (id(excerpt), body, channel)) not in self._embedded:
            embedder, frames = (
                self._fitted.embedder,
                excerpt.variants[channel.name] if channel else excerpt.bodies[body],
            )
            if channel and not channel.is_known:
                *hidden, output = (layer.copy() for layer in embedder.classifier.layers)
                output[-1, list(CHANNEL_KINDS).index(channel.name)] = -np.inf
                embedder = replace(embedder, classifier=replace(embedder.classifier, layers=[*hidden, output]))
            usable = ~np.isnan(frames[:, 0])
            rows = embedder.embed_frames(frames[usable])
            self._embedded[key] = np.full((len(frames), rows.shape[1]), np.nan, np.float32)
            self._embedded[key][usable] = rows
        return self._embedded[key]

    def _add_faults(self, stream: _Frames) -> None:
        """Move the floor, and sometimes report the auxiliary parts wrongly."""
        if HEIGHT_SET in stream:
            stream[HEIGHT_SET] += self._rng.normal(0, self._rng.choice(_FLOOR_ERRORS_M))
        if self._rng.random() < _AUXILIARY_FAULT_PROBABILITY:
            for name, shift in self._draw_shift().items():
                if name in AUXILIARY_SETS:
                    stream[name] += shift


def _draw_key(rng: np.random.Generator, probabilities: Mapping[str, float]) -> str:
    return str(rng.choice(list(probabilities), p=list(probabilities.values())))


def _compute_statistics(
    enrollments: Sequence[_Frames], streams: Sequence[_Frames], genuine_count: int
) -> tuple[FloatArray, FloatArray]:
    usable = {name: [own[name][~np.isnan(own[name][:, 0])] for own in enrollments] for name in enrollments[0]}
    frames = {name: np.concatenate([stream[name] for stream in streams]) for name in usable}
    galleries: dict[str, Gallery] = {}
    if HEIGHT_SET in usable:
        heights, scorer = frames[HEIGHT_SET], HeightScorer(np.array(list(map(compute_histogram, usable[HEIGHT_SET]))))
        frames[HEIGHT_SET] = scorer.score_frames(np.nan_to_num(heights)) + 0 * heights
    for name in usable.keys() & AUXILIARY_SETS if len(enrollments) > 1 else ():
        galleries[name] = Gallery(_compute_moments(usable[name]))
        frames[name] = galleries[name].score_frames(frames[name])
    means = {name: compute_fading_means(frames[name]) for name in frames.keys() & {_HEAD, HEIGHT_SET, *galleries}}
    shape = (*means[_HEAD].duration_s.shape, len(enrollments))
    auxiliary = combine_auxiliary_scores(means, sorted(galleries.items()), shape)
    head_gallery = HeadGallery(_compute_moments(usable[_HEAD]))
    statistics = head_gallery.compute_statistics(means[_HEAD], means.get(HEIGHT_SET), auxiliary)
    change_statistics = compute_change_statistics(means, _HEAD, statistics, np.zeros(shape))[:genuine_count]
    return statistics.astype(np.float32), change_statistics.astype(np.float32)


def _compute_moments(frames_by_person: Sequence[FloatArray]) -> Moments:
    moments = Moments.create_empty(frames_by_person[0].shape[1]).resize(len(frames_by_person))
    for person_index, frames in enumerate(frames_by_person):
        moments.add_frames(person_index, frames)
    return moments


def compute_fading_means(frames: FloatArray) -> FadingMean:
    """Return what an `Accumulator` holds at `DECISION_TIMES_S` of the concatenated streams `frames`."""
    is_usable = ~np.isnan(frames[:, :1])
    rows = np.where(is_usable, np.hstack([frames, is_usable]), 0).reshape(-1, STREAM_S, frames.shape[1] + 1)
    shape = (len(rows), len(DECISION_TIMES_S), len(TIME_CONSTANTS_S))
    return FadingMean.from_sums((_FADING @ rows).reshape(*shape, -1), (rows[..., -1] @ _FADING.T**2).reshape(shape))
