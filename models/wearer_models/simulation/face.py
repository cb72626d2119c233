"""The 70 face weights: baselines, transient asymmetric expressions, blinks, and eyelids that follow the gaze."""

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.channels import FACE_WEIGHTS, TONGUE_WEIGHTS
from wearer_models.simulation.traits import TraitSampler

_WEIGHTS = FACE_WEIGHTS + TONGUE_WEIGHTS
_EXPRESSIONS = (
    ("lip_corner_puller", "cheek_raiser", "dimpler", "upper_lip_raiser", "lid_tightener"),
    ("brow_lowerer", "lip_corner_depressor", "chin_raiser", "nose_wrinkler"),
    ("inner_brow_raiser", "outer_brow_raiser", "upper_lid_raiser"),
    ("lip_pressor", "lip_suck", "lip_tightener", "cheek_suck", "mouth_left", "jaw_sideways_left"),
    ("jaw_drop", "lower_lip_depressor", "lips_toward", "lip_stretcher", "tongue_tip"),
    ("lip_funneler", "lip_pucker", "cheek_puff", "jaw_thrust", "mouth_right", "jaw_sideways_right"),
)
_MAX_GAZE_RAD = 0.6


def _create_weight_mask(*prefixes: str) -> FloatArray:
    return np.array([name.startswith(prefixes) for name in _WEIGHTS], float)


_EXPRESSION_MASKS = np.array([_create_weight_mask(*expression) for expression in _EXPRESSIONS])
_GAZE_MASKS = np.array([_create_weight_mask(f"eyes_look_{direction}") for direction in ("up", "left", "down", "right")])
_EYELID_MASK = _create_weight_mask("eyes_closed")
_SIDE = np.array([name.endswith(("_l", "_lb", "_lt")) - name.endswith(("_r", "_rb", "_rt")) for name in _WEIGHTS])


class Face:
    def __init__(self, sampler: TraitSampler) -> None:
        asymmetry = 1 + _SIDE * sampler.sample_values([0.0], 0.12)
        self._rest = sampler.sample_scales(0.03 - 0.027 * _create_weight_mask("tongue"), 0.8) * asymmetry
        self._shapes = _EXPRESSION_MASKS * sampler.sample_scales(np.full(len(_WEIGHTS), 0.25)) * asymmetry
        self._activations = sampler.create_noise(0.7, len(_EXPRESSIONS))
        self._thresholds = sampler.sample_values(np.full(len(_EXPRESSIONS), 0.6), 0.3)
        self._jitter = sampler.create_noise(4.0, len(_WEIGHTS))
        self._blinks = sampler.create_noise(0.3, 1, spread=0.35)
        self._blink_s = sampler.sample_scale(0.07, 0.2)

    def compute_weights(self, time: FloatArray, gaze: FloatArray) -> FloatArray:
        """Return the weights at each `time`. `gaze` has the pitch and yaw at those times."""
        weights = self._rest * (1 + 0.15 * self._jitter.sample_spline(time))
        weights += np.maximum(self._activations.sample_spline(time) - self._thresholds, 0) @ self._shapes
        weights += np.maximum(np.hstack([gaze, -gaze]), 0) / _MAX_GAZE_RAD @ _GAZE_MASKS
        phase, _, elapsed_s = self._blinks.sample_steps(time)
        blink_offset_s = elapsed_s - (0.5 + 0.35 * phase[:, 0]) / self._blinks.rate_hz
        weights += np.exp(-np.square(blink_offset_s / self._blink_s))[:, None] * _EYELID_MASK
        return np.asarray(np.clip(weights, 0, 1))
