"""Random traits of a simulated person: a constant component per person, and a varying one per session."""

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.simulation.noise import KnotNoise

type _Vector = FloatArray | list[float]

SESSION_VARIATION = 0.05
"""The relative change of an amplitude or rate between sessions."""


class TraitSampler:
    """Samples the traits of `person` in the session `seed`. Each `stream_index` is an independent random stream."""

    def __init__(self, person: int, seed: int, stream_index: int) -> None:
        self.person_rng = np.random.default_rng([stream_index, 0, person])
        self.session_rng = np.random.default_rng([stream_index, 1, person, seed])

    def sample_values(self, mean: _Vector, spread: _Vector | float, session_ratio: float = 0.15) -> FloatArray:
        """Return values around `mean` that vary by `spread` between people, `session_ratio` of it between sessions."""
        shape = np.shape(mean)
        person_draws = np.clip(self.person_rng.normal(size=shape), -2.5, 2.5)
        draws = person_draws + session_ratio * self.session_rng.normal(size=shape)
        return np.asarray(mean + np.multiply(spread, draws))

    def sample_scales(self, mean: _Vector, spread: float = 0.3) -> FloatArray:
        """Return log-normal values around `mean`, with the relative deviation `spread` between people."""
        return np.exp(self.sample_values(np.log(mean), spread, SESSION_VARIATION / spread))

    def sample_scale(self, mean: float, spread: float = 0.3) -> float:
        return float(self.sample_scales([mean], spread)[0])

    def create_noise(self, rate_hz: float, channel_count: int, spread: float = 0.25) -> KnotNoise:
        """Return noise with a person-specific rate around `rate_hz` and session-specific values."""
        return KnotNoise(self.session_rng, self.sample_scale(rate_hz, spread), channel_count)


class BandLimitedMotion:
    """Smooth multichannel motion: a sum of noise bands, each with person-specific amplitudes and coupling."""

    def __init__(self, sampler: TraitSampler, bands: dict[float, list[float]]) -> None:
        self._bands = []
        for rate_hz, amplitudes in bands.items():
            size = len(amplitudes)
            coupling = np.eye(size) + sampler.sample_values(np.zeros((size, size)), 0.2)
            self._bands.append((sampler.create_noise(rate_hz, size), coupling * sampler.sample_scales(amplitudes)))

    def __call__(self, time: FloatArray) -> FloatArray:
        return np.asarray(np.sum([noise.sample_spline(time) @ mixing for noise, mixing in self._bands], axis=0))
