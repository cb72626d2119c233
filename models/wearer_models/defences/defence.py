"""`Defence`, a reproducible transformation of a recording."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wearer_models.core.samples import Samples

type SampleFilter = Callable[[Samples], Samples]
"""Transforms the consecutive non-empty batches of one recording, and may keep state. It returns as many rows."""
type FilterFactory[T] = Callable[[T, np.random.Generator], SampleFilter]
"""Creates the filter for one recording from a parameter, usually a strength, and its only source of randomness."""


@dataclass(frozen=True)
class Defence:
    """A sequence of filters. Two defences are equal if their `key`, which is also their cache key, is equal."""

    key: str
    stages: tuple[Callable[[np.random.Generator], SampleFilter], ...] = field(compare=False, repr=False)

    @classmethod
    def from_builtin[T](cls, factory: FilterFactory[T], parameter: T) -> Defence:
        return cls(f"{factory.__name__}({parameter!r})", (partial(factory, parameter),))

    def __add__(self, other: Defence) -> Defence:
        """Return the defence that applies `self`, then `other`."""
        return Defence(f"{self.key} + {other.key}", self.stages + other.stages)

    def transform_batches(self, batches: Iterable[Samples], seed: tuple[int, ...] | None = None) -> Iterator[Samples]:
        """Transform one recording. Whoever knows `seed` can subtract the noise; None takes the system's entropy."""
        results: Iterator[Samples] = filter(None, batches)
        for create_filter, rng in zip(self.stages, np.random.default_rng(seed).spawn(len(self.stages)), strict=True):
            results = map(create_filter(rng), results)
        return results
