"""The training corpus: the head features of each recording, as recorded and under each augmentation."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wearer_models.core.arrays import Float32Array
from wearer_models.core.frames import AUXILIARY_SETS, HEIGHT_SET
from wearer_models.core.samples import Samples, concatenate_samples
from wearer_models.evaluation.distortions import keep_parts, remove_head_position
from wearer_models.features.segmentation import Segmenter
from wearer_models.features.signature import SignatureFeaturizer
from wearer_models.pretraining.augmentation import BODIES, CHANNEL_KINDS, apply_channel, remount_randomly
from wearer_models.simulation import simulate

FOLD_COUNT = 3
REMOUNTED = "remounted"
_EXCERPT_S = 100.0
_MAX_EXCERPT_COUNT = 2
_MIN_EXCERPT_S = 12.0
_CHANNELS_PER_FOLD = 4
_SIMULATED_PERSON_COUNT = 24


@dataclass(frozen=True)
class Person:
    """One real person. `index` is their position in their dataset."""

    dataset: str
    index: int

    @property
    def fold(self) -> int:
        return self.index % FOLD_COUNT

    @property
    def channel_group(self) -> int:
        """People of one group get equal channel magnitudes in their first excerpts, as in one household."""
        return self.index % (FOLD_COUNT * _CHANNELS_PER_FOLD)

    def get_body(self, variant: str) -> int:
        """Return the index in `BODIES` on which the augmentation `variant` is applied: the original or its mirror."""
        return zlib.crc32(f"{self.dataset} {self.index} {variant}".encode()) >> 8 & 1


@dataclass(frozen=True)
class Excerpt:
    """Up to `_EXCERPT_S` of one recording. Every matrix has one row per second, which is NaN if it is unusable."""

    person: Person
    set_name: str
    is_first: bool
    """It starts a recording."""
    bodies: list[Float32Array]
    """The head features for each of `BODIES`."""
    variants: Mapping[str, Float32Array]
    """The same for `REMOUNTED` and each channel kind but `clean`, aligned with the body `Person.get_body`."""
    other_sets: Mapping[str, Float32Array]
    """The height and the auxiliary features, as recorded."""


def extract_excerpts(samples: Samples, person: Person, seed: int) -> Iterator[Excerpt]:
    """Yield the excerpts of one recording. One with positions also gives its first excerpt without them."""
    rng = np.random.default_rng(seed)
    elapsed_s = np.maximum.accumulate(samples.time) - samples.time[0]
    edges = elapsed_s.searchsorted(np.arange(_MAX_EXCERPT_COUNT + 1) * _EXCERPT_S)
    for index, (start, stop) in enumerate(pairwise(edges)):
        if stop == start or elapsed_s[stop - 1] - elapsed_s[start] < _MIN_EXCERPT_S:
            return
        sets = _extract_sets(samples[start:stop])
        other_sets = {name: sets[name] for name in (HEIGHT_SET, *AUXILIARY_SETS) if name in sets}
        head = keep_parts(samples[start:stop], ["head"])
        if "head" in sets:
            yield _augment_excerpt(head, person, "head", index == 0, other_sets, rng)
        if "head" not in sets or index == 0:
            yield _augment_excerpt(remove_head_position(head), person, "head_turn", index == 0, {}, rng)


def simulate_excerpts() -> Iterator[Excerpt]:
    """Yield the head and controllers of simulated people, whose numbers neither the demo nor the tests use."""
    for index in range(_SIMULATED_PERSON_COUNT):
        for seed in range(2):
            batches = simulate(1000 + index, 92, rate=(72, 216)[(index + seed) % 2], seed=seed)
            samples = keep_parts(concatenate_samples(batches), ["head", "left", "right"])
            yield next(extract_excerpts(samples, Person("simulated", index), 2 * index + seed))


def _augment_excerpt(
    head: Samples,
    person: Person,
    set_name: str,
    is_first: bool,
    other_sets: Mapping[str, Float32Array],
    rng: np.random.Generator,
) -> Excerpt:
    bodies = [transform(head) for transform in BODIES]
    clean = [_extract_sets(body)[set_name] for body in bodies]
    variants = {}
    for index, name in enumerate([REMOUNTED, *list(CHANNEL_KINDS)[1:]]):
        body = person.get_body(name)
        magnitudes = np.random.default_rng([person.channel_group, index]) if is_first else rng
        if name == REMOUNTED:
            samples = remount_randomly(bodies[body], rng)
        else:
            samples = apply_channel(bodies[body], name, magnitudes, rng)
        variants[name] = np.full_like(clean[body], np.nan)
        if (frames := _extract_sets(samples).get(set_name)) is not None:
            variants[name][: len(frames)] = frames[: len(clean[body])]
    return Excerpt(person, set_name, is_first, clean, variants, other_sets)


def _extract_sets(samples: Samples) -> dict[str, Float32Array]:
    """Return the feature sets with one row per second of stream time, so that variants stay aligned over gaps."""
    features = SignatureFeaturizer(1.0).extract_features(Segmenter(1.0).add_samples(samples))
    rows = np.round(features.time_s).astype(int) - 1
    sets = {
        name: np.full((rows[-1] + 1, frames.shape[1]), np.nan, np.float32) for name, frames in features.sets.items()
    }
    for name, frames in features.sets.items():
        sets[name][rows] = frames
    return sets
