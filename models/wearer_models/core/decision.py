"""`Decision`, the output of an identifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from wearer_models.core.arrays import Float64Array

type DecisionState = Literal["listening", "identified", "unknown"]
type AbstentionReason = Literal[
    "low_rate", "noisy_tracking", "implausible_controllers", "unfamiliar_activity", "missing_sensors", "inconclusive"
]

REMEDIES: Mapping[AbstentionReason, str] = {
    "low_rate": "the head's pose updates too seldom; check the Wi-Fi, or raise the headset's refresh rate",
    "noisy_tracking": "the head's pose is noisy or coarsely rounded; turn on more light, and clean the cameras",
    "implausible_controllers": "a controller is at the head, out of reach or swapped; check which hand holds which",
    "unfamiliar_activity": "the movement is unlike the enrolled ones; run `wearer enroll NAME` in this game too",
    "missing_sensors": "the head is not tracked as it was at enrollment; run `wearer enroll NAME` with this source",
    "inconclusive": "the match is too weak for a name; run `wearer enroll NAME` again, with this game and source",
}
"""For each reason, the cause and what the user can do about it."""


@dataclass(frozen=True, slots=True)
class Decision:
    """The prediction for one block, and the accumulated decision after it. People are zero-based indexes."""

    time_s: float
    """The end of the block, in seconds since the start of the stream."""
    block_prediction: int | None
    """The best-matching person for this block alone, or None if the block is unusable."""
    group_predictions: Mapping[str, int]
    """The best-matching person per contributing sensor group, in the order of `SENSOR_GROUPS`."""
    top_person_index: int | None
    """The best-matching person given the accumulated evidence."""
    confidence: float
    state: DecisionState
    probabilities: Float64Array
    """Per person, the probability of being the wearer. The remainder to 1 is the probability of an impostor."""
    reason: AbstentionReason | None = None
    """In the state `listening`, why the evidence cannot be compared with the enrollment, if that is the cause."""
    scores: Float64Array | None = None
    """Per person, the unrounded accumulated evidence, comparable between streams. Studies use `probabilities` if None.

    For a recipe with `is_open_set`, it is a calibrated natural-log likelihood ratio against an impostor.
    """
