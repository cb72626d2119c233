"""The samples of a simulated person, as a Quest Pro and ALVR report them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from wearer_models.core.arrays import Float32Array, FloatArray
from wearer_models.core.channels import DEVICES, HANDS, PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, create_untracked_values
from wearer_models.core.steps import MAX_RATE_HZ
from wearer_models.simulation.body import Body, compute_pose_and_velocity
from wearer_models.simulation.eyes import Eyes
from wearer_models.simulation.face import Face
from wearer_models.simulation.hands import Hands
from wearer_models.simulation.noise import KnotNoise
from wearer_models.simulation.polling import generate_poll_times, sample_and_hold
from wearer_models.simulation.traits import TraitSampler

BATCH_S = 10
EYES_HZ, HANDS_HZ, FACE_HZ = 90, 60, 30
CYCLE_S = 16
"""Each side has a controller and a skeleton for about 5 s, the controller alone for 7 s, then the skeleton alone."""

_FACE = slice(PARTS["face"].columns.start, PARTS["tongue"].columns.stop)


def simulate(person: int, seconds: float, rate: float = 270, seed: int = 0) -> Iterator[Samples]:
    """Return `seconds` of a simulated person in all four sensor groups, in batches of about `BATCH_S` seconds.

    `person` determines the body and the movement style. `seed` determines the position, heading, floor offset, session
    variation and trajectories. `rate` is the sample rate in Hz and does not affect the trajectories.

    >>> [round(len(batch), -2) for batch in simulate(person=3, seconds=15, rate=200)]
    [2000, 1000]
    """
    if person < 0 or seed < 0:
        raise WearerError(f"person and seed must be 0 or more, not {person} and {seed}")
    if not 0 < seconds < np.inf:
        raise WearerError(f"seconds must be finite and above 0, not {seconds:g}")
    if not 1 <= rate <= MAX_RATE_HZ:
        raise WearerError(f"rate must be from 1 to {MAX_RATE_HZ} samples per second, not {rate:g}")
    rng = TraitSampler(person, seed, 0).session_rng
    return _generate_batches(_Headset(person, seed), rng, max(1, round(seconds * rate)), rate)


def _generate_batches(headset: _Headset, rng: np.random.Generator, poll_count: int, rate: float) -> Iterator[Samples]:
    batch_size = round(BATCH_S * rate)
    for first in range(0, poll_count, batch_size):
        time = generate_poll_times(rng, first, min(batch_size, poll_count - first), rate)
        yield Samples(time, headset.read_sensors(time))


class _Headset:
    def __init__(self, person: int, seed: int) -> None:
        self._body = Body(TraitSampler(person, seed, 1))
        self._eyes = Eyes(TraitSampler(person, seed, 2))
        self._hands = Hands(TraitSampler(person, seed, 3), self._body.height)
        self._face = Face(TraitSampler(person, seed, 4))
        rng = TraitSampler(person, seed, 5).session_rng
        self._cycles = [KnotNoise(rng, 1 / CYCLE_S, 4) for _ in HANDS]
        self._signs = KnotNoise(rng, 0.4, len(DEVICES))

    def read_sensors(self, time: FloatArray) -> Float32Array:
        values = create_untracked_values(len(time))
        pose, velocity = compute_pose_and_velocity(self._body.compute_head_pose, time)
        values[:, PARTS["head"].columns], values[:, PARTS["head_velocity"].columns] = pose, velocity
        for side in (0, 1):
            self._read_side(side, time, values)
        for device, flips in zip(DEVICES, self._signs.sample_steps(time)[0].T, strict=True):
            values[:, PARTS[device].columns][flips > 0.4, 3:] *= -1

        times, indexes = sample_and_hold(time, EYES_HZ)
        left, right, _ = self._eyes.compute_gaze(times)
        values[:, PARTS["left_eye"].columns], values[:, PARTS["right_eye"].columns] = left[indexes], right[indexes]
        values[:, PARTS["ipd"].columns] = self._eyes.ipd

        times, indexes = sample_and_hold(time, FACE_HZ)
        _, _, angles = self._eyes.compute_gaze(times)
        values[:, _FACE] = self._face.compute_weights(times, angles).astype(np.float32)[indexes]
        return values

    def _read_side(self, side: int, time: FloatArray, values: Float32Array) -> None:
        draws, _, elapsed_s = self._cycles[side].sample_steps(time)
        skeleton_end_s, controller_end_s = 5 + draws[:, 0], 12 + draws[:, 1]
        has_controller = elapsed_s < controller_end_s
        has_skeleton = (elapsed_s < skeleton_end_s) | ~has_controller

        if has_controller.any():
            # A controller that loses tracking repeats its last pose, with no flag.
            freeze_start_s = 7.5 + draws[:, 2]
            frozen = ((elapsed_s > freeze_start_s) & (elapsed_s < freeze_start_s + 2 * draws[:, 3]))[has_controller]
            freeze_time = (np.round((time - elapsed_s) / CYCLE_S) * CYCLE_S + freeze_start_s)[has_controller]
            times = np.where(frozen, freeze_time, time[has_controller])
            pose, velocity = compute_pose_and_velocity(partial(self._body.compute_grip_pose, side), times)
            velocity[frozen] = 0
            device = DEVICES[1 + side]
            values[has_controller, PARTS[device].columns] = pose
            values[has_controller, PARTS[f"{device}_velocity"].columns] = velocity

        if has_skeleton.any():
            times, indexes = sample_and_hold(time[has_skeleton], HANDS_HZ)
            joints = self._hands.compute_joint_poses(side, times, self._body.compute_grip_pose(side, times))
            values[has_skeleton, PARTS[HANDS[side]].columns] = joints.astype(np.float32)[indexes]
