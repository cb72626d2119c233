"""Samples -> steps -> features -> decisions. Live streams, files, training and studies all use this path."""

from collections.abc import Iterable

from wearer_models.core.decision import Decision
from wearer_models.core.features import Features, concatenate_features
from wearer_models.core.protocols import Model, Recipe
from wearer_models.core.samples import Samples
from wearer_models.core.steps import Step
from wearer_models.features.segmentation import Segmenter


class FeatureStream:
    """Computes the features of one stream incrementally."""

    def __init__(self, recipe: Recipe) -> None:
        self.segmenter = Segmenter(recipe.hop_s)
        self._featurizer = recipe.create_featurizer()

    def process_samples(self, samples: Samples) -> Features | None:
        """Return the features of the blocks that `samples` complete, or None if they complete none."""
        return self._extract_features(self.segmenter.add_samples(samples))

    def flush(self) -> Features | None:
        """End the stream, and return the features of its last block if that is complete."""
        return self._extract_features(self.segmenter.flush_steps())

    def _extract_features(self, steps: list[Step]) -> Features | None:
        return self._featurizer.extract_features(steps) if steps else None


class Pipeline:
    """Computes the decisions for one stream. They depend only on its samples, not on their batching or arrival."""

    def __init__(self, model: Model) -> None:
        self._features = FeatureStream(model.recipe)
        self._identifier = model.create_identifier()

    @property
    def next_step_end_s(self) -> float:
        """The sample timestamp that ends the current step. Buffering earlier samples delays no decision."""
        return self._features.segmenter.next_boundary_timestamp

    def process_samples(self, samples: Samples) -> list[Decision]:
        """Return one decision for each block that `samples` complete."""
        return self._identify_blocks(self._features.process_samples(samples))

    def flush(self) -> list[Decision]:
        """End the stream, and return the remaining decisions."""
        return self._identify_blocks(self._features.flush())

    def _identify_blocks(self, features: Features | None) -> list[Decision]:
        return self._identifier.identify_blocks(features) if features else []


def extract_features(recipe: Recipe, batches: Iterable[Samples]) -> Features:
    """Return the features of the stream that consists of `batches`. Only one batch is in memory at a time."""
    stream = FeatureStream(recipe)
    return concatenate_features(filter(None, [*map(stream.process_samples, batches), stream.flush()]))
