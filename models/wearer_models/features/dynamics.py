"""Cross-spectral features of six coupled velocities.

A frame's cross-spectra give, per frequency band, the power of each axis and the coherence and phase between axes. These
depend on the masses, stiffnesses and lever arms of the neck or arm, so they are stable across tasks.
"""

import numpy as np
from numpy.linalg import vecdot
from numpy.typing import NDArray

from wearer_models.core.arrays import FloatArray, IndexArray
from wearer_models.features.frames import MaskedFrames, has_enough_valid_rows
from wearer_models.features.resampling import RATE_HZ

type _ComplexArray = NDArray[np.complex128]

AXIS_COUNT = 6

FINE_BANDS_HZ, COARSE_BANDS_HZ, CUTOFF_HZ = (1, 3, 5.5, 8, 11, 14), (1, 5, 11), 17
"""The centres of overlapping triangular bands. Above `CUTOFF_HZ`, the sample rate dominates the spectrum."""

TIMING_JITTER_S = 0.0015
"""The assumed timestamp error. The power that it could cause is added as a noise floor, which masks it."""

_TYPICAL_RATE_HZ = 72
_TAPER_FRACTION = 0.05
_ENVELOPE_ROW_COUNT = 11
_COMPRESSION_EXPONENT = 0.7
_DIAGONAL_LOADING = 0.01

_ROWS, _BINS_HZ = np.arange(RATE_HZ), np.arange(CUTOFF_HZ)
_ENVELOPE_MASK = np.abs(_ROWS[:, None] - _ROWS) <= _ENVELOPE_ROW_COUNT // 2
_ENVELOPE_FILTER = _ENVELOPE_MASK / _ENVELOPE_MASK.sum(axis=0)
_UPPER_TRIANGLE = np.triu(np.ones((AXIS_COUNT, AXIS_COUNT), bool))


def _create_fourier_basis() -> FloatArray:
    """Return the tapered cosines and sines, one pair of columns per hertz."""
    phase = (_ROWS + 0.5) / RATE_HZ
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(phase, 1 - phase) / _TAPER_FRACTION, 1)) ** 2
    return np.asarray((np.exp(-2j * np.pi * phase[:, None] * _BINS_HZ) * (taper / RATE_HZ)[:, None]).view(float))


def _create_filter_bank(centres: tuple[float, ...]) -> FloatArray:
    """Return the weights that mix `CrossSpectra._products` into one matrix per band, then one for the velocity."""
    filters = np.zeros((len(centres) + 1, CUTOFF_HZ + 2))
    filters[:-1, :CUTOFF_HZ] = [np.interp(_BINS_HZ, [*centres, CUTOFF_HZ], peak) for peak in np.eye(len(filters))[:-1]]
    # A timing error displaces a pose along its velocity. `response` is the resulting acceleration after resampling.
    response = 2 * np.pi * _BINS_HZ * np.sinc(_BINS_HZ / RATE_HZ) * np.sinc(_BINS_HZ / _TYPICAL_RATE_HZ)
    filters[:, -2] = filters[:, :CUTOFF_HZ] @ response**4 * TIMING_JITTER_S**2 / _TYPICAL_RATE_HZ / RATE_HZ
    filters[-1, -1] = 1
    return filters


def _get_free_indexes(band_count: int, include_diagonal: bool) -> IndexArray:
    """Return the flat indexes of the free parameters of `band_count` Hermitian matrices and one real matrix."""
    free = np.stack([np.triu(_UPPER_TRIANGLE, 0 if include_diagonal else 1), np.triu(_UPPER_TRIANGLE, 1)], axis=-1)
    return np.flatnonzero([*[free] * band_count, free & [True, False]])


_FOURIER_BASIS = _create_fourier_basis()
_FINE_FILTERS, _COARSE_FILTERS = _create_filter_bank(FINE_BANDS_HZ), _create_filter_bank(COARSE_BANDS_HZ)
_FINE_INDEXES = _get_free_indexes(len(FINE_BANDS_HZ), include_diagonal=True)
_COARSE_INDEXES = _get_free_indexes(len(COARSE_BANDS_HZ), include_diagonal=False)


class CrossSpectra:
    """The cross-spectra of `velocity` `[frame, RATE_HZ + 1, AXIS_COUNT]`, in rad/s or a comparable unit."""

    def __init__(self, velocity: FloatArray) -> None:
        motion = MaskedFrames(np.concatenate([velocity[:, 1:], (velocity[:, 1:] - velocity[:, :-1]) * RATE_HZ], -1))
        masked_velocity, acceleration = motion.values[..., :AXIS_COUNT], motion.values[..., AXIS_COUNT:]
        self.is_complete = has_enough_valid_rows(motion.valid)
        self._magnitudes = motion.compute_mean(np.sqrt(np.abs(motion.values))) + 0.01

        # Dynamic range compression keeps a single impulse from dominating the frame.
        envelope = np.log(vecdot(acceleration, acceleration) @ _ENVELOPE_FILTER + 1e-4)[..., None]
        gain = np.exp((motion.compute_mean(envelope)[:, None] - envelope) * (_COMPRESSION_EXPONENT / 2))
        compressed = motion.values * (gain * np.sqrt(RATE_HZ / motion.valid_count)[..., None])

        bins = (compressed[..., AXIS_COUNT:].swapaxes(1, 2) @ _FOURIER_BASIS).view(complex).swapaxes(1, 2)
        self._products = np.empty((len(bins), CUTOFF_HZ + 2, AXIS_COUNT, AXIS_COUNT), complex)
        np.multiply(bins[..., None], bins.conj()[..., None, :], out=self._products[:, :CUTOFF_HZ])
        self._products[:, -2] = compressed[..., :AXIS_COUNT].swapaxes(1, 2) @ compressed[..., :AXIS_COUNT]
        self._products[:, -1] = masked_velocity.swapaxes(1, 2) @ masked_velocity / motion.valid_count[..., None]

    def compute_fine_features(self, frames: slice) -> FloatArray:
        """Return the band levels and matrix logarithms of `frames`, which are near-Gaussian and can be averaged."""
        power, energy = self._apply_filters(frames, _FINE_FILTERS)
        eigenvalues, eigenvectors = np.linalg.eigh(power)
        logarithms = (eigenvectors * np.log(eigenvalues)[..., None, :]) @ eigenvectors.conj().swapaxes(-1, -2)
        return self._pack_rows(frames, logarithms, _FINE_INDEXES, energy)

    def compute_coarse_features(self, frames: slice) -> FloatArray:
        """Return the band levels and coherences of `frames`: cheaper, and as accurate for all parts but the head."""
        power, energy = self._apply_filters(frames, _COARSE_FILTERS)
        coherences = power / np.sqrt(energy[..., None] * energy[..., None, :])
        return self._pack_rows(frames, coherences, _COARSE_INDEXES, energy)

    def _apply_filters(self, frames: slice, filters: FloatArray) -> tuple[_ComplexArray, FloatArray]:
        products = self._products[frames].view(float)
        power = filters @ products.reshape(len(products), CUTOFF_HZ + 2, 2 * AXIS_COUNT * AXIS_COUNT)
        energy = power[..., :: 2 * (AXIS_COUNT + 1)]
        energy += 1e-6 + _DIAGONAL_LOADING * energy.sum(axis=-1, keepdims=True)
        return power.view(complex).reshape(len(power), len(filters), AXIS_COUNT, AXIS_COUNT), energy

    def _pack_rows(self, frames: slice, matrices: _ComplexArray, indexes: IndexArray, energy: FloatArray) -> FloatArray:
        frame_count, band_count = energy.shape[:2]
        levels = np.concatenate([energy.reshape(frame_count, band_count * AXIS_COUNT), self._magnitudes[frames]], 1)
        parameters = matrices.view(float).reshape(frame_count, band_count * 2 * AXIS_COUNT**2).take(indexes, 1)
        return np.concatenate([parameters, np.log(levels)], 1)
