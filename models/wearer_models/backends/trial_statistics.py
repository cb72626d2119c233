"""The inputs of the calibrator and of the change detector. Pretraining calls these functions on whole batches."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.linalg import vecdot

from wearer_models.backends.accumulator import LONG, SHORT, FadingMean
from wearer_models.backends.gallery import Gallery
from wearer_models.backends.moments import Moments
from wearer_models.core.arrays import BoolArray, FloatArray
from wearer_models.core.frames import HEIGHT_SET
from wearer_models.population import embedder
from wearer_models.population.embedder import ACTIVITY, EMBEDDING

ACTIVITY_DISTANCE = 0
"""The index of the logarithm of the squared distance between the activities of the stream and the enrollment."""
_QUALITY = [embedder.LOG_NORM, embedder.INFORMATION_LOSS, embedder.CHANNEL_SHIFT, embedder.VIBRATION]
_PRINCIPAL = slice(-24, None)
"""The axes of the embedding along which the population differs most."""
_AUXILIARY_HALF_WEIGHT_S = 5.0


class HeadGallery(Gallery):
    """The gallery of a set of embedded head frames."""

    def __init__(self, moments: Moments) -> None:
        super().__init__(moments, EMBEDDING, is_embedding=True)
        self._embeddings, self._activities = self.means[:, EMBEDDING].copy(), self.means[:, ACTIVITY]
        self._squares = vecdot(self._embeddings, self._embeddings) + 1e-9
        self._principal = self._embeddings[:, _PRINCIPAL].copy()
        self._principal_squares = vecdot(self._principal, self._principal) + 1e-9
        self._template_squares = vecdot(self.templates, self.templates) + 1e-9
        distances = self._squares[:, None] + self._squares - 2 * self._embeddings @ self._embeddings.T
        distances[~self.is_enrolled[None] | np.eye(len(distances), dtype=bool)] = 1
        self._constants = np.column_stack(
            [
                np.log(self._squares),
                np.log(distances.min(axis=1) + 1e-3),
                (self.frame_counts + 1) ** -0.5,
                np.full(len(distances), 1 / max(self.person_count, 1)),
                np.full(len(distances), np.log(self.window_variance + 0.02)),
                self.means[:, _QUALITY],
                self.means[:, ACTIVITY.stop - 1],
            ]
        )

    def compute_statistics(self, head: FadingMean, height: FadingMean | None, auxiliary: FloatArray) -> FloatArray:
        """Return `[..., memory, person, statistic]`. `auxiliary` is from `combine_auxiliary_scores`."""
        embedding = head.values[..., EMBEDDING]
        square, product = vecdot(embedding, embedding)[..., None] + 1e-9, embedding @ self._embeddings.T
        whitened = (embedding - self.center) @ self.whitening
        whitened_square, whitened_product = vecdot(whitened, whitened)[..., None] + 1e-9, whitened @ self.templates.T
        activity_offset = head.values[..., None, ACTIVITY] - self._activities

        columns = np.zeros((*product.shape, 21 + self._constants.shape[1]))
        columns[..., ACTIVITY_DISTANCE] = vecdot(activity_offset, activity_offset) + 0.1
        columns[..., 1] = square + self._squares - 2 * product + 1e-3
        columns[..., 2] = whitened_square + self._template_squares - 2 * whitened_product + 1e-3
        columns[..., 3] = square
        np.log(columns[..., :4], out=columns[..., :4])
        columns[..., 4] = product / np.sqrt(square * self._squares)
        columns[..., 5] = whitened_product / np.sqrt(whitened_square * self._template_squares)
        columns[..., 6:8] = compute_margins(columns[..., (2, 5)].mT * [[-1], [1]], self.is_enrolled).mT
        columns[..., 8] = auxiliary
        columns[..., 9] = (head.duration_s[..., None] + 1) ** -0.5
        columns[..., 10:14] = head.values[..., None, _QUALITY]
        columns[..., 14] = np.abs(head.values[..., None, embedder.CHANNEL] - self.means[:, embedder.CHANNEL]).sum(-1)
        if height is not None:
            columns[..., 15:17] = height.values[..., :-1].reshape(*product.shape[:-1], 2, -1).mT
            columns[..., 17] = 1
        principal = embedding[..., _PRINCIPAL]
        principal_square, principal_product = (
            vecdot(principal, principal)[..., None] + 1e-9,
            principal @ self._principal.T,
        )
        columns[..., 18] = principal_product / np.sqrt(principal_square * self._principal_squares)
        columns[..., 19] = np.log(principal_square + self._principal_squares - 2 * principal_product + 1e-3)
        columns[..., 20] = head.values[..., None, ACTIVITY.stop - 1]
        columns[..., 21:] = self._constants
        return columns


def compute_margins(scores: FloatArray, is_enrolled: BoolArray) -> FloatArray:
    """Return each of `scores` `[..., person]` minus the best other one, among the people in `is_enrolled`, else 0."""
    if is_enrolled.sum() < 2:
        return np.zeros_like(scores)
    ranked = np.sort(scores[..., is_enrolled], axis=-1)
    best, second = ranked[..., -1:], ranked[..., -2:-1]
    return np.asarray((scores - np.where(scores == best, second, best)) * is_enrolled)


def combine_auxiliary_scores(
    means: Mapping[str, FadingMean], galleries: Iterable[tuple[str, Gallery]], shape: tuple[int, ...]
) -> FloatArray:
    """Return the sum `shape` of the bounded margins by which each person leads in the sets of `galleries`."""
    total = np.zeros(shape)
    for name, gallery in galleries:
        if (mean := means.get(name)) is not None:
            margins = np.tanh(compute_margins(mean.values, gallery.is_enrolled))
            total += margins * (mean.duration_s / (mean.duration_s + _AUXILIARY_HALF_WEIGHT_S))[..., None]
    return total


def compute_change_statistics(
    means: Mapping[str, FadingMean], head_set: str, statistics: FloatArray, log_ratios: FloatArray
) -> FloatArray:
    """Return `[..., person, statistic]`, which compare the short memory with the long one."""
    head, height = means[head_set], means.get(HEIGHT_SET)
    long, short = (head.values[..., memory, EMBEDDING] for memory in (LONG, SHORT))
    activity_offset = head.values[..., LONG, ACTIVITY] - head.values[..., SHORT, ACTIVITY]
    columns = np.zeros((*log_ratios.shape[:-2], log_ratios.shape[-1], 13))
    columns[..., 0:2] = log_ratios.mT
    columns[..., 2:6] = (statistics[..., SHORT, :, :] - statistics[..., LONG, :, :])[..., (1, 4, 5, 8)]
    columns[..., 6] = (vecdot(long, short) / (vecdot(long, long) + 1e-9))[..., None]
    columns[..., 7] = np.log(vecdot(long - short, long - short) + 1e-3)[..., None]
    columns[..., 8] = np.log(vecdot(activity_offset, activity_offset) + 0.1)[..., None]
    columns[..., 9:11] = statistics[..., LONG, :, 9:12:2]
    if height is not None:
        columns[..., 11] = np.log(np.abs(height.values[..., LONG, -1:] - height.values[..., SHORT, -1:]) + 0.005)
        columns[..., 12] = 1
    return columns
