"""The backend of the default and online recipes: templates per feature set, scored through the population model."""

import math
from collections.abc import Mapping

import numpy as np

from wearer_models.backends.accumulator import LONG, TIME_CONSTANTS_S, Accumulator, FadingMean
from wearer_models.backends.gallery import Gallery
from wearer_models.backends.height import HeightScorer
from wearer_models.backends.moments import Moments, Smoother, compute_moving_averages
from wearer_models.backends.ranking import (
    AUXILIARY_WEIGHT,
    RANKING_SETS,
    SCORE_WEIGHT,
    TERM_COUNT,
    Ranker,
    compute_ranking_rows,
)
from wearer_models.backends.trial_statistics import (
    ACTIVITY_DISTANCE,
    HeadGallery,
    combine_auxiliary_scores,
    compute_change_statistics,
)
from wearer_models.core.arrays import BoolArray, FloatArray
from wearer_models.core.decision import AbstentionReason
from wearer_models.core.features import Features
from wearer_models.core.frames import (
    AUXILIARY_SETS,
    FAULT_SETS,
    GROUP_BY_FEATURE_SET,
    HEAD_SETS,
    HEIGHT_SET,
    count_frames_per_step,
    get_usable_frames,
)
from wearer_models.core.scoring import Evidence, ScoredFrame
from wearer_models.population.embedder import EMBEDDING, LOW_RATE, NOISY, UNUSABLE
from wearer_models.population.model import PopulationModel

_RANKING = "ranking"
"""The key of a frame's summed ranking scores."""


def enroll_frames(
    moments: dict[str, Moments],
    population: PopulationModel,
    set_name: str,
    person_index: int,
    frames: FloatArray,
    smooth: Smoother = compute_moving_averages,
) -> None:
    """Add `frames` of the set `set_name` to `moments`, in place. A head set has two entries there."""
    rows_by_name = {set_name: (frames, 0)}
    if embedder := population.embedders.get(set_name):
        embedded = embedder.embed_frames(frames)
        ranking_rows, mask = compute_ranking_rows(embedder, frames, embedded), _find_comparable_frames(embedded)
        rows_by_name = {set_name: (embedded[mask], 0), RANKING_SETS[set_name]: (ranking_rows[mask], TERM_COUNT)}
    for name, (rows, term_count) in rows_by_name.items():
        if name not in moments:
            moments[name] = Moments.create_empty(rows.shape[1], term_count)
        if person_index >= len(moments[name].counts):
            moments[name] = moments[name].resize(person_index + 1)
        moments[name].add_frames(person_index, rows, smooth)


def _find_comparable_frames(embedded: FloatArray) -> BoolArray:
    """Return which of the `embedded` head frames are more likely from a usable channel than not."""
    return np.asarray(embedded[:, UNUSABLE] < 0.5)


class TemplateBackend:
    def __init__(
        self, population: PopulationModel, moments: Mapping[str, Moments], heights: FloatArray, hop_s: float
    ) -> None:
        self.population, self.person_count, self._hop_s = population, len(heights), hop_s
        heads = {name: HeadGallery(own) for name, own in moments.items() if name in HEAD_SETS}
        others = {name: Gallery(own) for name, own in moments.items() if name in AUXILIARY_SETS}
        self.head_galleries = {name: gallery for name, gallery in heads.items() if gallery.person_count}
        self.auxiliary_galleries = {name: gallery for name, gallery in others.items() if gallery.person_count}
        # No open recordings of eyes, hands or faces are fit for calibration, so those parts only rank.
        self.controller_galleries = {
            name: gallery for name, gallery in self.auxiliary_galleries.items() if GROUP_BY_FEATURE_SET[name] == "body"
        }
        self._rankers = {name: Ranker(moments[RANKING_SETS[name]]) for name in self.head_galleries}
        self._height_scorer = HeightScorer(heights)

    def create_scorer(self) -> CalibratedScorer:
        return CalibratedScorer(self)

    def score_frames(self, features: Features) -> list[ScoredFrame]:
        frames = [ScoredFrame({}, {}) for _ in range(len(features) * count_frames_per_step(self._hop_s))]
        for reason, name in FAULT_SETS.items():
            for index in get_usable_frames(features, name, self._hop_s)[0]:
                frames[index].fault = reason
        for name in HEAD_SETS:
            indexes, values = get_usable_frames(features, name, self._hop_s)
            if indexes and name in self.head_galleries:
                self._add_head_frames([frames[index] for index in indexes], name, values)
            else:
                for index in indexes:
                    frames[index].fault = "missing_sensors"
        indexes, values = get_usable_frames(features, HEIGHT_SET, self._hop_s)
        for index, row in zip(indexes, self._height_scorer.score_frames(values), strict=True):
            if frames[index].rows:
                frames[index].rows[HEIGHT_SET] = row
        for name, gallery in self.auxiliary_galleries.items():
            indexes, values = get_usable_frames(features, name, self._hop_s)
            for index, scores in zip(indexes, gallery.score_frames(values) if indexes else (), strict=True):
                frame, group = frames[index], GROUP_BY_FEATURE_SET[name]
                frame.scores[group] = frame.scores.get(group, 0.0) + scores
                frame.rows[_RANKING] = frame.rows.get(_RANKING, 0.0) + AUXILIARY_WEIGHT * scores
                if name in self.controller_galleries:
                    frame.rows[name] = scores
        return frames

    def _add_head_frames(self, frames: list[ScoredFrame], name: str, values: FloatArray) -> None:
        embedder = self.population.embedders[name]
        rows = embedder.embed_frames(values)
        scores = self.head_galleries[name].score_frames(rows[:, EMBEDDING])
        ranking_scores = self._rankers[name].score_rows(compute_ranking_rows(embedder, values, rows))
        for index, (frame, is_comparable) in enumerate(zip(frames, _find_comparable_frames(rows), strict=True)):
            if is_comparable:
                frame.rows |= {name: rows[index], _RANKING: SCORE_WEIGHT * ranking_scores[index]}
                frame.scores[GROUP_BY_FEATURE_SET[name]] = scores[index]
            else:
                frame.fault = _find_channel_fault(rows[index])


class CalibratedScorer(Accumulator):
    """One wearer's evidence. Only the head can give a name or reject; the controllers add to what it shows."""

    def __init__(self, backend: TemplateBackend) -> None:
        super().__init__()
        self._backend = backend

    def compute_evidence(self) -> Evidence:
        backend, population, means = self._backend, self._backend.population, self.compute_means()
        shape = len(TIME_CONSTANTS_S), backend.person_count
        controllers = combine_auxiliary_scores(means, backend.controller_galleries.items(), shape)
        ranking = means[_RANKING].values[LONG]
        names = [name for name in backend.head_galleries if name in means]
        name = max(names, key=lambda name: means[name].duration_s.item(LONG), default=HEAD_SETS[0])
        thresholds = population.metadata.thresholds[name]
        if not names:
            unchanged = np.full(backend.person_count, -np.inf)
            return Evidence(
                np.tanh(ranking / AUXILIARY_WEIGHT),
                ranking,
                unchanged,
                thresholds,
                0.0,
                False,
                False,
                "missing_sensors",
            )
        gallery, head = backend.head_galleries[name], means[name]
        if name != "head":
            means.pop(HEIGHT_SET, None)
        statistics = gallery.compute_statistics(head, means.get(HEIGHT_SET), controllers)
        log_ratios = population.calibrator.compute_logits(statistics)[..., 0] * gallery.is_enrolled
        change_statistics = compute_change_statistics(means, name, statistics, log_ratios)
        change_scores = population.change_detector.compute_logits(change_statistics)[:, 0]

        is_familiar = statistics[LONG, :, ACTIVITY_DISTANCE] <= thresholds.activity_distance
        top = int(log_ratios[LONG].argmax())
        is_tracked = _is_current(head) and bool(gallery.is_enrolled[top])
        can_identify = is_tracked and bool(is_familiar[top])
        can_reject = can_identify and gallery.person_count == backend.person_count
        reason = _find_channel_fault(head.values[LONG])
        if not can_reject:
            reason = "unfamiliar_activity" if is_tracked and not can_identify else "missing_sensors"
        duration_s = head.duration_s.item(LONG)
        ranking = ranking + log_ratios[LONG]
        return Evidence(
            log_ratios[LONG], ranking, change_scores, thresholds, duration_s, can_identify, can_reject, reason
        )


def _is_current(head: FadingMean) -> bool:
    """Return whether the head was tracked in the last seconds."""
    return head.duration_s.item(-1) > 1 or math.isclose(*head.duration_s, rel_tol=0.5)


def _find_channel_fault(row: FloatArray) -> AbstentionReason | None:
    low_rate, noisy = row.item(LOW_RATE), row.item(NOISY)
    return None if low_rate + noisy < 0.5 else "low_rate" if low_rate > noisy else "noisy_tracking"
