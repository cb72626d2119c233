"""`Step`, the input of a featurizer.

A step is one hop long, and a block consists of the most recent steps. Featurizers process each step once and combine
the results, so overlapping blocks share that computation.
"""

from dataclasses import dataclass

from wearer_models.core.arrays import Float32Array, Float64Array

MAX_RATE_HZ = 2000
"""A step keeps only the first sample per tick of this rate, which drops duplicates and bounds the step's size."""


@dataclass(frozen=True, slots=True)
class Step:
    """The samples of one hop, with strictly increasing `time`. `values` are raw: NaN, infinities and sign flips remain.

    A hop without samples produces no step, so after a gap `start_s` exceeds the previous `end_s`. A step that a marker
    or the end of the stream truncates has an earlier `end_s`. The arrays are valid until the segmenter's next call.
    """

    start_s: float
    end_s: float
    time: Float64Array
    values: Float32Array
    after_break: bool = False
    """Earlier poses are not comparable with those of this step, so no feature may combine them."""
    headset_off: bool = False
    """The step has no samples and represents a `headset_off` marker."""
