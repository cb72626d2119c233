"""Gaze relative to the head: fixations, saccades and vergence."""

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.simulation.body import convert_euler_angles
from wearer_models.simulation.noise import compute_minimum_jerk
from wearer_models.simulation.traits import BandLimitedMotion, TraitSampler


class Eyes:
    def __init__(self, sampler: TraitSampler) -> None:
        self.ipd = float(sampler.sample_values([0.063], 0.0035, session_ratio=0.03)[0])
        # Pitch, yaw and inverse distance of the gaze target.
        self._targets = sampler.create_noise(2.6, 3, spread=0.2)
        self._timing = sampler.create_noise(1.3, 1)
        self._centre = sampler.sample_values([-0.08, 0, 0.9], [0.05, 0.025, 0.15])
        self._range = np.append(sampler.sample_scales([0.15, 0.25]), 0.5)
        self._saccade_s = sampler.sample_scale(0.03, 0.15)
        self._drift = BandLimitedMotion(sampler, {3.0: [0.006, 0.008], 30.0: [0.001, 0.001]})
        self._misalignment = sampler.sample_values([0, 0], [0.004, 0.008], session_ratio=0.3)

    def compute_gaze(self, time: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the left and right eye's quaternions, and their mean pitch and yaw, at each `time`."""
        # The time warp varies the fixation durations. It is small enough to stay monotonic.
        warped_time = time + 0.12 / self._timing.rate_hz * self._timing.sample_spline(time)[:, 0]
        target, previous, elapsed_s = self._targets.sample_steps(warped_time)
        saccade = (target - previous) * self._range
        duration = self._saccade_s + 0.12 * np.hypot(saccade[:, 0], saccade[:, 1])
        fixation = self._centre + previous * self._range
        progress = compute_minimum_jerk(elapsed_s / duration)[:, None]
        angles = fixation[:, :2] + saccade[:, :2] * progress + self._drift(time)
        diopters = fixation[:, 2] + saccade[:, 2] * compute_minimum_jerk(elapsed_s * self._targets.rate_hz * 1.5)
        pitch, yaw = angles.T
        tilt, inward = self._misalignment[0], self.ipd / 2 * diopters + self._misalignment[1]
        left = convert_euler_angles(pitch + tilt, yaw - inward)
        return left, convert_euler_angles(pitch - tilt, yaw + inward), angles
