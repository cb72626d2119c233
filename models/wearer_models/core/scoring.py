"""The interface between the stages of open-set identification: features -> backend -> calibration -> policy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.decision import AbstentionReason
from wearer_models.core.features import Features


class Thresholds(msgspec.Struct, frozen=True):
    """The thresholds of the decision policy. Pretraining derives each from a stated error rate."""

    identify: float
    """Against the result of `compute_log_odds`: a name is given above it."""
    reject: float
    """Against a log-likelihood ratio: a person is ruled out below it."""
    change: float
    """Against `Evidence.change_scores`: a name is withdrawn above it."""
    activity_distance: float
    """A stream whose activity is further than this from an enrollment's is not comparable with it."""


@dataclass(slots=True)
class ScoredFrame:
    """What a backend extracts from one frame."""

    rows: dict[str, FloatArray]
    """The values to accumulate, by feature set. Empty if the frame contains no evidence."""
    scores: dict[str, FloatArray]
    """Each person's uncalibrated score for this frame alone, by sensor group."""
    fault: AbstentionReason | None = None
    """Why a part was dropped from this frame."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """The calibrated result of one stream's frames so far. Each array has one element per person."""

    log_ratios: FloatArray
    """The log-likelihood ratio that the wearer is that person rather than anyone else."""
    ranking_scores: FloatArray
    """Uncalibrated. They order the people better, but may not give a name."""
    change_scores: FloatArray
    """The log-odds that the wearer was that person and has changed in the last seconds."""
    thresholds: Thresholds
    """Those for the sensors that the evidence is from."""
    duration_s: float
    """The amount of evidence, as seconds of equally weighted data."""
    can_identify: bool
    """The stream is comparable with the enrollment of the top-ranked person."""
    can_reject: bool
    """The stream is comparable with the enrollment of every person."""
    reason: AbstentionReason | None


class StreamScorer(Protocol):
    """Accumulates and calibrates the frames of one wearer."""

    def add_frame(self, rows: Mapping[str, FloatArray], duration_s: float) -> None: ...

    def truncate_history(self) -> None:
        """Discard all but the last few seconds."""

    def compute_evidence(self) -> Evidence: ...


class Backend(Protocol):
    """Compares frames with the enrolled people. It holds no stream state."""

    person_count: int

    def score_frames(self, features: Features) -> list[ScoredFrame]: ...

    def create_scorer(self) -> StreamScorer: ...


def compute_impostor_weight(person_count: int) -> float:
    """Return the prior weight of an impostor relative to one enrolled person.

    Each further person is another chance of a false accept, but also shows better what an impostor looks like. With
    the square root, the false accept rate of simulated households is about the same at every size.
    """
    return math.sqrt(person_count)


def compute_log_odds(log_ratios: FloatArray) -> FloatArray:
    """Return the log-odds of the top-ranked person in `log_ratios` `[..., person]` against all alternatives."""
    weights = np.exp(log_ratios)
    top = weights.max(axis=-1)
    return np.asarray(np.log(top / (weights.sum(axis=-1) - top + compute_impostor_weight(log_ratios.shape[-1]))))
