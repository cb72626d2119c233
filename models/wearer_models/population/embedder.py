"""Maps head features to an embedding that depends on the person and not on the tracking channel.

A classifier estimates each frame's channel, and one linear expert per channel predicts the embedding that the frame
would have had under clean tracking. What a channel destroys shrinks toward the population mean, so two people under
one channel do not become alike.
"""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import vecdot

from wearer_models.core.arrays import ArrayMap, FloatArray, IndexArray, add_key_prefix, select_key_prefix
from wearer_models.population.network import Network

MAX_DEVIATION = 4.0
"""Standardized features are clipped to this magnitude."""
_MIN_EXPERT_WEIGHT = 0.15

# The layout of an embedded frame.
EMBEDDING = slice(0, -11)
ACTIVITY = slice(-11, -7)
"""The strongest directions of variation within a person, such as from calm to lively."""
LOG_NORM = -7
"""Of the embedding before it was scaled to length 1. It is large for movement unlike the population's."""
CHANNEL = slice(-6, None)
"""The expectation of `Embedder.channel_traits`."""
INFORMATION_LOSS, CHANNEL_SHIFT, VIBRATION, LOW_RATE, NOISY, UNUSABLE = range(-6, 0)


@dataclass(frozen=True)
class Embedder:
    columns: IndexArray
    """The features that are read. Without positions, many are constant."""
    center: FloatArray
    scale: FloatArray
    classifier: Network
    channel_traits: FloatArray
    """`[channel, CHANNEL]`: the fraction of the embedding that it destroys, how far it moves features, and 4 flags."""
    experts: FloatArray
    """`[channel, feature + 1, embedding + activity]`, for the usable channels, which come first."""

    @classmethod
    def from_arrays(cls, arrays: ArrayMap) -> Embedder:
        center, scale, traits, experts = (arrays[key].astype(float) for key in ("center", "scale", "traits", "experts"))
        classifier = Network.from_arrays(select_key_prefix("classifier", arrays))
        return cls(arrays["columns"].astype(np.intp), center, scale, classifier, traits, experts)

    def to_arrays(self) -> ArrayMap:
        return add_key_prefix("classifier", self.classifier.to_arrays()) | {
            "columns": self.columns.astype(np.int16),
            "center": self.center.astype(np.float32),
            "scale": self.scale.astype(np.float32),
            "traits": self.channel_traits.astype(np.float32),
            "experts": self.experts.astype(np.float16),
        }

    def standardize_frames(self, frames: FloatArray) -> FloatArray:
        standardized = (frames.take(self.columns, axis=1) - self.center) / self.scale
        return np.asarray(np.minimum(np.maximum(standardized, -MAX_DEVIATION), MAX_DEVIATION))

    def classify_channels(self, standardized: FloatArray) -> FloatArray:
        """Return the probabilities `[frame, channel]`."""
        logits = self.classifier.compute_logits(standardized)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def embed_frames(self, frames: FloatArray) -> FloatArray:
        """Return one row in the layout above for each of `frames`."""
        standardized = self.standardize_frames(frames)
        probabilities = self.classify_channels(standardized)
        # Unlikely experts are skipped, so a frame reads about two of the matrices.
        weights = probabilities[:, : len(self.experts)] + 1e-12
        weights *= weights >= np.minimum(weights.max(axis=1, keepdims=True), _MIN_EXPERT_WEIGHT)
        weights /= weights.sum(axis=1, keepdims=True)
        rows = np.zeros((len(frames), self.experts.shape[2] - ACTIVITY.stop))
        for channel in weights.any(axis=0).nonzero()[0].tolist():
            (indexes,), expert = weights[:, channel].nonzero(), self.experts[channel]
            prediction = standardized[indexes] @ expert[:-1] + expert[-1]
            rows[indexes, : ACTIVITY.stop] += weights[indexes, channel, None] * prediction
        rows[:, CHANNEL] = probabilities @ self.channel_traits
        return normalize_embeddings(rows)


def normalize_embeddings(rows: FloatArray) -> FloatArray:
    """Scale the embeddings in `rows` to length 1 in place, so that an unusual frame does not outweigh the others."""
    norms = np.sqrt(vecdot(rows[:, EMBEDDING], rows[:, EMBEDDING]) + 1e-12)
    rows[:, EMBEDDING] /= norms[:, None]
    rows[:, LOG_NORM] = np.log(norms)
    return rows
