"""Selects the change to a person's enrollment that would improve their identification most."""

from collections import Counter
from collections.abc import Sequence

from wearer.services.training_set import TrainingEntry, TrainingSet
from wearer_models.core.decision import REMEDIES
from wearer_models.core.protocols import Model

MIN_USABLE_S = 60
_EXCERPT_S = 60.0
_TRACKING_REASONS = ("low_rate", "noisy_tracking", "implausible_controllers")
_MIN_REASON_FRACTION = 1 / 3


def select_advice(model: Model, training_set: TrainingSet, entries: Sequence[TrainingEntry]) -> str | None:
    """Return what would help most, given one person's `entries`, oldest first. The newest shows their tracking."""
    features = training_set.load_entry(entries[-1]._replace(max_usable_s=_EXCERPT_S)).features
    decisions = model.create_identifier().identify_blocks(features)
    for reason, count in Counter(d.reason for d in decisions if d.reason in _TRACKING_REASONS).most_common(1):
        if reason and count >= _MIN_REASON_FRACTION * len(decisions):
            return f"enrolling again with better tracking: {REMEDIES[reason]}"
    if sum(entry.usable_s for entry in entries) < MIN_USABLE_S:
        return f"more data, to reach at least {MIN_USABLE_S} usable seconds"
    recordings = {entry.segment.recording for entry in entries}
    apps = {recording.details.app for recording in recordings}
    if len(apps) == 1 and (None not in apps or len(recordings) == 1):
        return "enrolling in a second game"
    if apps == {None}:
        return "enrolling in a second game, if all recordings are from one"
    return None
