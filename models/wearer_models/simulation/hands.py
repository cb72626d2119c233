"""A hand's 26 joints, from personal bone lengths and finger curls."""

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.core.quaternions import multiply_quaternions, rotate_vectors
from wearer_models.simulation.body import Pose, convert_euler_angles
from wearer_models.simulation.traits import BandLimitedMotion, TraitSampler

# A right hand, palm down, with fingers along -Z from the wrist. Rows run from the thumb to the little finger.
_ROOTS = np.array(
    [[-0.025, -0.012, -0.03], [-0.016, 0, -0.03], [-0.003, 0, -0.03], [0.009, 0, -0.03], [0.02, -0.003, -0.03]]
)
_BONES = np.array(
    [
        [0.04, 0.033, 0.026, 0.02],  # The thumb has three bones; `_JOINT_INDEXES` omits the fourth.
        [0.065, 0.039, 0.024, 0.022],
        [0.064, 0.043, 0.028, 0.024],
        [0.058, 0.04, 0.026, 0.024],
        [0.052, 0.031, 0.02, 0.021],
    ]
)
_SPLAY = np.array([0.7, 0.12, 0, -0.12, -0.26])
_BEND = np.array([[0.3, 0.5, 0.7, 0, 0]] + [[0, 1.2, 1.5, 0.9, 0]] * 4)
"""Radians at each joint of a fully curled finger."""
_JOINT_INDEXES = np.delete(np.arange(25), 4)
_GRIP_TO_WRIST = np.array([0.0, 0.02, 0.06])


class Hands:
    def __init__(self, sampler: TraitSampler, height: float) -> None:
        scale = height / 1.71 * sampler.sample_values([1.0], 0.03, session_ratio=0.1)
        self._bones = scale * sampler.sample_values(_BONES, 0.04 * _BONES, session_ratio=0.05)
        self._roots = scale * sampler.sample_values(_ROOTS, 0.001, session_ratio=0.05)
        self._splay = sampler.sample_values(_SPLAY, 0.04)
        self._bend = sampler.sample_values(_BEND, 0.1 * _BEND)
        self._rest = [sampler.sample_values([-0.6, -0.9, -0.6, -0.4, -0.4], 0.35) for _ in range(2)]
        self._fingers = [BandLimitedMotion(sampler, {1.2: [0.4] * 5, 12.0: [0.02] * 5}) for _ in range(2)]
        self._grasp = [BandLimitedMotion(sampler, {0.8: [0.7]}) for _ in range(2)]

    def compute_joint_poses(self, side: int, time: FloatArray, grip: Pose) -> FloatArray:
        """Return the play-space joint poses (7 columns each) of the left (`side` 0) or right (1) hand."""
        row_count, mirror = len(time), 1 if side else -1
        curl = 1 / (1 + np.exp(-(self._rest[side] + self._fingers[side](time) + self._grasp[side](time))))
        pitch = -curl[:, :, None] * np.cumsum(self._bend, axis=1)
        splay = mirror * self._splay[:, None]

        forward = np.cos(pitch[..., :4]) * self._bones
        bones = np.stack([-np.sin(splay) * forward, np.sin(pitch[..., :4]) * self._bones, -np.cos(splay) * forward], -1)
        fingers = np.concatenate([np.zeros((row_count, 5, 1, 3)), np.cumsum(bones, axis=2)], axis=2)
        fingers += (self._roots * [mirror, 1, 1])[:, None]

        position, rotation = np.zeros((row_count, 26, 3)), np.tile([0.0, 0, 0, 1], (row_count, 26, 1))
        position[:, 0] = fingers[:, 2, :2].mean(axis=1)
        position[:, 2:] = fingers.reshape(row_count, 25, 3)[:, _JOINT_INDEXES]
        rotation[:, 2:] = convert_euler_angles(pitch, splay).reshape(row_count, 25, 4)[:, _JOINT_INDEXES]

        origin, orientation = grip[0][:, None], grip[1][:, None]
        world = origin + rotate_vectors(orientation, position + _GRIP_TO_WRIST)
        return np.concatenate([world, multiply_quaternions(orientation, rotation)], axis=2).reshape(row_count, -1)
