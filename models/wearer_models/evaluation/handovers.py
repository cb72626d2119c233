"""Trials in which one person's clip is followed immediately by another person's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wearer_models.core.features import Features, concatenate_features
from wearer_models.evaluation.trials import Clip

_HANDOVERS_PER_PERSON = 3


class Handover(NamedTuple):
    previous_person: int
    has_marker: bool
    """The stream has a headset-off marker between the clips."""
    time_s: float


def join_clips(first: Clip, second: Clip, has_marker: bool) -> tuple[Clip, Handover]:
    """Return one clip in which `second` follows `first`, labeled with the wearer of `second`."""
    end_s = first.features.time_s[-1:]
    marker = [Features(end_s, np.ones(1, bool), {})] if has_marker else []
    shifted = replace(second.features, time_s=second.features.time_s + end_s)
    joined = replace(second, features=concatenate_features([first.features, *marker, shifted]))
    return joined, Handover(first.person_index, has_marker, end_s.item())


def sample_handovers(clips: Sequence[Clip], seed: int) -> list[tuple[Clip, Handover]]:
    """Join up to three of each person's `clips` to a random clip of another person, with and without a marker."""
    rng, clips = np.random.default_rng(seed), [clip for clip in clips if len(clip.features)]
    handovers = []
    for person in sorted({clip.person_index for clip in clips}):
        own = [clip for clip in clips if clip.person_index == person]
        others = [clip for clip in clips if clip.person_index != person]
        for index in rng.permutation(len(own))[:_HANDOVERS_PER_PERSON] if others else ():
            first = others[rng.integers(len(others))]
            handovers += [join_clips(first, own[index], has_marker) for has_marker in (True, False)]
    return handovers
