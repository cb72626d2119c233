"""Fits a `Network` with scikit-learn."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from wearer_models.core.arrays import FloatArray, IndexArray
from wearer_models.population.network import Network

_CLIPPED_FRACTION = 0.0005
_SCHEDULE = ((3e-3, 256), (1e-3, 1024), (3e-4, 4096))
"""The learning rate and batch size of each stage."""


def fit_network(
    inputs: FloatArray,
    labels: IndexArray,
    layer_sizes: tuple[int, ...],
    epochs_per_stage: int,
    weights: FloatArray | None = None,
    penalty: float = 1e-4,
) -> Network:
    """Return a classifier of `labels`: one logit for two classes, else one per class."""
    input_range = np.quantile(inputs[:: len(inputs) // 100_000 + 1], [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION], axis=0)
    standardized = inputs.astype(np.float32).clip(*input_range.astype(np.float32))
    center, scale = standardized.mean(axis=0), standardized.std(axis=0) + 1e-3
    standardized -= center
    standardized /= scale
    classifier = MLPClassifier(layer_sizes, max_iter=epochs_per_stage, warm_start=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for learning_rate, batch_size in _SCHEDULE:
            # scikit-learn divides `alpha` by the batch size.
            alpha, batch_size = penalty * batch_size, min(batch_size, len(inputs))
            classifier.set_params(learning_rate_init=learning_rate, batch_size=batch_size, alpha=alpha)
            classifier.fit(standardized, labels, weights)
    layers = [np.vstack(pair).astype(float) for pair in zip(classifier.coefs_, classifier.intercepts_, strict=True)]
    layers[0][:-1] /= scale[:, None]
    layers[0][-1] -= center @ layers[0][:-1]
    return Network(input_range, layers)
