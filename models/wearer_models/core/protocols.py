"""The interfaces of an identification method: a `Recipe` creates a `Featurizer` and fits a `Model`.

People are zero-based indexes; only the archive stores names. Featurizers and identifiers must return the same results
however a stream is split between calls, and may import nothing heavier than numpy, because the daemon runs them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from wearer_models.core.arrays import ArrayMap, BoolArray
from wearer_models.core.decision import Decision
from wearer_models.core.errors import WearerError
from wearer_models.core.features import Features
from wearer_models.core.steps import Step

MIN_HOP_S = 0.1
MAX_BLOCK_S = 60.0


@dataclass(frozen=True)
class EnrollmentSegment:
    """The features of one contiguous segment of one person. A person's segments are ordered oldest first."""

    person_index: int
    features: Features


class Featurizer(ABC):
    """Computes the features of one stream."""

    version: ClassVar[int] = 1
    """Increment this when the features change. It invalidates cached features and stored models."""

    def __init__(self, *parameters: object) -> None:
        """Derive `cache_key` from the class, `version` and `parameters`: every value that affects the features."""
        self.cache_key = f"{type(self).__module__}.{type(self).__qualname__} {self.version} {parameters!r}"

    @abstractmethod
    def extract_features(self, steps: Sequence[Step]) -> Features:
        """Return one row for each of the next `steps` (at least one). The caller reuses their arrays afterwards."""


class Identifier(Protocol):
    """Accumulates the evidence of one stream."""

    def identify_blocks(self, features: Features) -> list[Decision]:
        """Return one decision per row of `features`, the stream's next blocks."""


class Model(ABC):
    """A recipe fitted to `person_count` people. It is immutable and holds no stream state."""

    recipe: Recipe
    person_count: int

    @abstractmethod
    def create_identifier(self) -> Identifier:
        """Return an identifier for a new stream."""

    @abstractmethod
    def to_arrays(self) -> ArrayMap:
        """Return the numeric arrays from which `Recipe.restore_model` recreates this model."""


@dataclass(frozen=True)
class Recipe(ABC):
    """An identification method and its settings. Each field is a user setting: a str, int, float or bool."""

    name: ClassVar[str]
    is_open_set: ClassVar[bool] = False
    """The identifier can reject a person who is not enrolled."""
    is_incremental: ClassVar[bool] = False
    """`extend_model` ignores `known_segments`, so it can be called for each new block."""

    block_s: float = 1.0
    hop_s: float = 1.0

    def __post_init__(self) -> None:
        if not MIN_HOP_S <= self.hop_s <= self.block_s <= MAX_BLOCK_S:
            raise WearerError(
                f"block_s={self.block_s:g} with hop_s={self.hop_s:g} is out of range: "
                f"hop_s must be at least {MIN_HOP_S:g}, and block_s from hop_s to {MAX_BLOCK_S:g}"
            )
        if abs(self.steps_per_block * self.hop_s - self.block_s) > 1e-9:
            raise WearerError(f"block_s={self.block_s:g} is not a whole number of hops of hop_s={self.hop_s:g}")

    @property
    def steps_per_block(self) -> int:
        return round(self.block_s / self.hop_s)

    @property
    def feature_key(self) -> str:
        """The featurizer's cache key. Recipes with equal keys compute equal features."""
        return self.create_featurizer().cache_key

    @property
    def feature_version(self) -> int:
        return self.create_featurizer().version

    @abstractmethod
    def create_featurizer(self) -> Featurizer:
        """Return a featurizer for a new stream."""

    @abstractmethod
    def get_usable_masks(self, features: Features) -> dict[str, BoolArray]:
        """Return, for each sensor group that the recipe uses, the rows of `features` that count as enrollment data."""

    @abstractmethod
    def fit_model(self, segments: Sequence[EnrollmentSegment]) -> Model:
        """Fit a model to `segments`. Person indexes must be consecutive from 0, each with a usable block."""

    def extend_model(
        self, model: Model, known_segments: Sequence[EnrollmentSegment], new_segments: Sequence[EnrollmentSegment]
    ) -> Model:
        """Return `model`, fitted to `known_segments`, updated with `new_segments`. New people take the next indexes."""
        return self.fit_model([*known_segments, *new_segments])

    @abstractmethod
    def restore_model(self, person_count: int, arrays: ArrayMap) -> Model:
        """Return the model whose `to_arrays` returned `arrays`."""
