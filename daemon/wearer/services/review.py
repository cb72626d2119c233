"""Finds the unidentified intervals that can be labeled, and the enrolled people whom each of them resembles."""

from collections import Counter
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from wearer.services.history import WearInterval, list_intervals
from wearer.sources.replay import skip_samples
from wearer.storage.archive import Archive
from wearer.storage.models import NamedModel
from wearer_models.recipes.pipeline import Pipeline

MIN_REVIEW_S = 10.0
CANDIDATE_COUNT = 3
_MAX_SCORED_S = 120.0


class ReviewItem(NamedTuple):
    """`interval`, with its range of stream time in the recording `recording_id`."""

    interval: WearInterval
    recording_id: str
    start_s: float
    end_s: float


def list_review_items(archive: Archive, since: datetime) -> list[ReviewItem]:
    """Return, newest first, the recorded, unlabeled and unidentified intervals of at least `MIN_REVIEW_S`."""
    return [
        ReviewItem(x, x.recording_id, x.offset_s, x.offset_s + x.seconds)
        for x in reversed(list_intervals(archive, since))
        if x.user is None and x.recording_id and x.offset_s is not None and x.seconds >= MIN_REVIEW_S
    ]


def rank_candidates(archive: Archive, model: NamedModel, item: ReviewItem) -> list[tuple[str, float]]:
    """Return the names that fit most blocks at the start of `item`, each with its fraction of the usable blocks."""
    batches = skip_samples(archive.read_samples(archive.get_recording(item.recording_id)), item.start_s)
    pipeline, duration_s = Pipeline(model.model), min(item.interval.seconds, _MAX_SCORED_S)
    decisions = (decision for batch in batches for decision in pipeline.process_samples(batch))
    predictions = (decision.block_prediction for decision in takewhile(lambda d: d.time_s <= duration_s, decisions))
    counts = Counter(index for index in predictions if index is not None)
    return [(model.people[index].name, count / counts.total()) for index, count in counts.most_common(CANDIDATE_COUNT)]
