"""A small multilayer perceptron, evaluated with numpy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wearer_models.core.arrays import ArrayMap, FloatArray


@dataclass(frozen=True)
class Network:
    """ReLU layers and a linear output. Inputs are clipped to the range of the training data."""

    input_range: FloatArray
    """`[2, input]`: the lower and upper limits."""
    layers: Sequence[FloatArray]
    """Per layer `[input + 1, output]`: the weights, then the biases."""

    @classmethod
    def from_arrays(cls, arrays: ArrayMap) -> Network:
        layers = [arrays[key].astype(float) for key in sorted(arrays) if key.startswith("layer")]
        return cls(arrays["range"].astype(float), layers)

    def to_arrays(self) -> ArrayMap:
        arrays = {"range": self.input_range} | {f"layer{index}": layer for index, layer in enumerate(self.layers)}
        return {key: array.astype(np.float32) for key, array in arrays.items()}

    def compute_logits(self, inputs: FloatArray) -> FloatArray:
        """Map `inputs` `[..., input]` to `[..., output]`."""
        values = np.minimum(np.maximum(inputs, self.input_range[0]), self.input_range[1])
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return np.asarray(values @ self.layers[-1][:-1] + self.layers[-1][-1])
