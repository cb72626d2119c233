"""Random tracking channels and synthetic people, for training.

Tracker corrections (`distortions.add_head_steps`) are left out on purpose, as a test of an unseen kind of channel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from wearer_models.core.decision import AbstentionReason
from wearer_models.core.samples import Samples
from wearer_models.evaluation import distortions
from wearer_models.evaluation.distortions import Distortion

_SECONDARY_DISTORTION_PROBABILITY = 0.25
_REMOUNT_DEVIATIONS = np.array([0.002, 0.006, 0.006, 0.06, 0.02, 0.02])

BODIES: tuple[Distortion, ...] = (
    lambda samples: samples,
    distortions.mirror_head,
    partial(distortions.scale_speed, factor=1.13),
    lambda samples: distortions.scale_speed(distortions.mirror_head(samples), 0.88),
)
"""A mirrored, faster or slower person is as plausible as the real one, and counts as another person."""


@dataclass(frozen=True)
class ChannelKind:
    """A family of channels. `draw_distortion` takes one generator for the magnitudes and one for the noise."""

    draw_distortion: Callable[[Generator, Generator], Distortion]
    reason: AbstentionReason | None = None
    is_usable: bool = True


def _draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_noise(low: float, high: float, rng: Generator, noise: Generator) -> Distortion:
    deviations = _draw_log_uniform(rng, low, high) * np.repeat(rng.lognormal(0, 0.3, 2), 3) * rng.uniform(0.7, 1.3, 6)
    correlation = rng.choice([0, 0, rng.uniform(0, 0.9)])
    return partial(distortions.add_head_noise, rng=noise, deviations=deviations, correlation=correlation)


def _draw_rate(low_hz: float, high_hz: float, rng: Generator, noise: Generator) -> Distortion:
    return partial(distortions.repeat_poses, rate_hz=rng.uniform(low_hz, high_hz))


def _draw_extrapolation(low_s: float, high_s: float, rng: Generator, noise: Generator) -> Distortion:
    return partial(distortions.extrapolate_head, latency_s=rng.uniform(low_s, high_s), lag=int(rng.integers(1, 5)))


def _draw_quantization(rng: Generator, noise: Generator) -> Distortion:
    step = _draw_log_uniform(rng, 2e-4, 1.5e-3)
    return partial(distortions.quantize_head, position_step_m=step, quaternion_step=step * rng.uniform(0.3, 1.3))


def _draw_smoothing(rng: Generator, noise: Generator) -> Distortion:
    return partial(distortions.smooth_head, cutoff_hz=_draw_log_uniform(rng, 2, 12), order=int(rng.integers(1, 3)))


def _draw_dead_reckoning(rng: Generator, noise: Generator) -> Distortion:
    return partial(distortions.predict_lost_poses, rng=noise, mean_gap_length=_draw_log_uniform(rng, 2, 10))


def _draw_timing_errors(rng: Generator, noise: Generator) -> Distortion:
    if rng.random() < 0.6:
        return partial(distortions.jitter_timestamps, rng=noise, deviation_s=_draw_log_uniform(rng, 0.001, 0.005))
    return partial(distortions.drop_samples, rng=noise, fraction=rng.uniform(0.15, 0.6))


def _draw_vibration(rng: Generator, noise: Generator) -> Distortion:
    amplitudes = rng.laplace(0, _draw_log_uniform(rng, 3e-5, 3e-4), 6) * np.repeat([0.4, 1], 3)
    return partial(
        distortions.add_head_vibration,
        rng=noise,
        amplitudes=amplitudes,
        frequency_hz=rng.uniform(3, 17),
        quality_factor=_draw_log_uniform(rng, 2, 30),
    )


CHANNEL_KINDS = {
    "clean": ChannelKind(lambda rng, noise: BODIES[0]),
    "faint_noise": ChannelKind(partial(_draw_noise, 2e-5, 1e-4)),
    "noise": ChannelKind(partial(_draw_noise, 1e-4, 7e-4), "noisy_tracking"),
    "quantization": ChannelKind(_draw_quantization, "noisy_tracking"),
    "vibration": ChannelKind(_draw_vibration, "noisy_tracking"),
    "reduced_rate": ChannelKind(partial(_draw_rate, 22, 40)),
    "low_rate": ChannelKind(partial(_draw_rate, 11.5, 22), "low_rate"),
    "short_extrapolation": ChannelKind(partial(_draw_extrapolation, 0.01, 0.035)),
    "long_extrapolation": ChannelKind(partial(_draw_extrapolation, 0.035, 0.1)),
    "smoothing": ChannelKind(_draw_smoothing),
    "dead_reckoning": ChannelKind(_draw_dead_reckoning, "low_rate"),
    "timing_errors": ChannelKind(_draw_timing_errors),
    "extreme_noise": ChannelKind(partial(_draw_noise, 1.5e-3, 2e-2), "noisy_tracking", is_usable=False),
    "extreme_rate": ChannelKind(partial(_draw_rate, 7.5, 9), "low_rate", is_usable=False),
}
"""The classes of the channel classifier, in the order of its outputs. The unusable ones are last."""


def apply_channel(samples: Samples, name: str, rng: Generator, noise: Generator) -> Samples:
    """Apply a channel of the kind `name` with magnitudes from `rng`, sometimes on top of a mild one of another kind."""
    if rng.random() < _SECONDARY_DISTORTION_PROBABILITY:
        secondary = CHANNEL_KINDS[rng.choice(["faint_noise", "short_extrapolation", "timing_errors"])]
        samples = secondary.draw_distortion(rng, noise)(samples)
    return CHANNEL_KINDS[name].draw_distortion(rng, noise)(samples)


def remount_randomly(samples: Samples, rng: Generator) -> Samples:
    """Simulate that the headset sits differently on the head, as on another day."""
    return distortions.remount_headset(samples, rng.normal(0, _REMOUNT_DEVIATIONS))
