"""Fits an `Embedder`: the channel classifier, a discriminant basis for clean features, and the channel experts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wearer_models.core.arrays import FloatArray
from wearer_models.population.embedder import ACTIVITY, Embedder
from wearer_models.population.network import Network
from wearer_models.pretraining.augmentation import CHANNEL_KINDS
from wearer_models.pretraining.corpus import REMOUNTED, Excerpt
from wearer_models.pretraining.networks import fit_network

_ACTIVITY_COUNT = ACTIVITY.stop - ACTIVITY.start
_MIN_FEATURE_DEVIATION = 1e-3
_MIN_FEATURE_SCALE = 0.02
_CLASSIFIER_FRAME_COUNT = 12_000
"""Per channel kind."""
_WINDOW_WEIGHTS = {1: 0.1, 10: 1.0, 50: 3.0}
"""The weight in the nuisance covariance of means over this many frames. Slow variation does not average out."""
_REMOUNT_WEIGHT = 3.0
_NUISANCE_RIDGE = 0.01
_MIN_EMPHASIS = 0.6
_EXPERT_WINDOW_LENGTH = 5
"""Experts are fitted to means over this many frames, so that they do not shrink what averaging recovers."""
_EXPERT_RIDGE = 1e-3


@dataclass(frozen=True)
class FittedEmbedder:
    embedder: Embedder
    activity_shifts: FloatArray
    """A matrix that maps standard normal vectors to plausible mean shifts of the experts' output."""


def fit_front_end(excerpts: Sequence[Excerpt]) -> Embedder:
    """Return an embedder without experts: the standardization and the channel classifier, which use no identities."""
    clean = _select_usable(np.concatenate([excerpt.bodies[body] for excerpt in excerpts for body in (0, 1)]))
    (columns,) = (clean.std(axis=0) > _MIN_FEATURE_DEVIATION).nonzero()
    center, scale = clean[:, columns].mean(axis=0), clean[:, columns].std(axis=0) + _MIN_FEATURE_SCALE
    front_end = Embedder(columns, center, scale, Network(np.empty(0), []), np.empty(0), np.empty(0))
    rng, inputs = np.random.default_rng(0), []
    for name in CHANNEL_KINDS:
        frames = clean if name == "clean" else _select_usable(np.concatenate([e.variants[name] for e in excerpts]))
        inputs.append(front_end.standardize_frames(frames[rng.permutation(len(frames))[:_CLASSIFIER_FRAME_COUNT]]))
    labels = np.repeat(np.arange(len(inputs)), list(map(len, inputs)))
    return replace(front_end, classifier=fit_network(np.concatenate(inputs), labels, (64,), epochs_per_stage=2))


def fit_experts(front_end: Embedder, excerpts: Sequence[Excerpt]) -> FittedEmbedder:
    """Complete `front_end` from the people in `excerpts`."""
    basis, shift_covariance = _fit_basis(front_end, excerpts)
    experts, traits = [], []
    for name, kind in CHANNEL_KINDS.items():
        loss = shift = 1.0
        if kind.is_usable:
            pairs = [
                _compute_window_means(pair, _EXPERT_WINDOW_LENGTH) for pair in _pair_frames(front_end, excerpts, name)
            ]
            distorted, clean = np.split(np.concatenate(pairs).astype(float), 2, axis=1)
            inputs, targets = np.column_stack([distorted, np.ones(len(clean))]), clean @ basis
            gram = inputs.T @ inputs + _EXPERT_RIDGE * len(inputs) * np.eye(inputs.shape[1])
            experts.append(np.linalg.solve(gram, inputs.T @ targets))
            errors, embeddings = (values[:, :-_ACTIVITY_COUNT] for values in (inputs @ experts[-1] - targets, targets))
            loss = np.sum(errors**2) / np.sum(embeddings**2)
            shift = np.sqrt(np.mean((distorted - clean) ** 2))
        flags = name == "vibration", kind.reason == "low_rate", kind.reason == "noisy_tracking", not kind.is_usable
        traits.append([loss, shift, *flags])
    embedder = replace(front_end, experts=np.array(experts), channel_traits=np.array(traits))
    return FittedEmbedder(embedder, np.linalg.cholesky(shift_covariance + 1e-6 * np.eye(len(basis))).T @ basis)


def _fit_basis(front_end: Embedder, excerpts: Sequence[Excerpt]) -> tuple[FloatArray, FloatArray]:
    """Return the matrix from clean features to the embedding and the activity, and the covariance of excerpt means."""
    by_dataset = defaultdict(list)
    for excerpt in excerpts:
        by_dataset[excerpt.person.dataset].append(excerpt)
    between, *within = np.mean([_compute_covariances(front_end, own) for own in by_dataset.values()], axis=0)
    remount_shifts = [
        np.subtract(*np.split(pair.mean(axis=0), 2)) for pair in _pair_frames(front_end, excerpts, REMOUNTED)
    ]
    nuisance = np.tensordot(list(_WINDOW_WEIGHTS.values()), within, 1)
    nuisance += _REMOUNT_WEIGHT * _compute_second_moment(remount_shifts)
    nuisance += np.diag(_NUISANCE_RIDGE + (_MIN_FEATURE_SCALE / front_end.scale) ** 2)
    whitening = np.linalg.inv(np.linalg.cholesky(nuisance)).T
    # Directions in which people differ more are emphasized, but mildly: there are too few people to discard any.
    variances, axes = np.linalg.eigh(whitening.T @ between @ whitening)
    relative = variances / variances.mean() + _MIN_EMPHASIS
    projection = whitening @ axes * np.sqrt(relative / (relative + 1))
    projection /= np.sqrt(np.sum((between + within[0]) @ projection * projection))
    variances, axes = np.linalg.eigh(within[1])
    activity = axes[:, -_ACTIVITY_COUNT:] / np.sqrt(variances[-_ACTIVITY_COUNT:])
    return np.column_stack([projection, activity]), between + within[-1]


def _compute_covariances(front_end: Embedder, excerpts: Sequence[Excerpt]) -> list[FloatArray]:
    """Return the covariance between people, then within people for each window length."""
    by_body = defaultdict(list)
    for excerpt in excerpts:
        for body, frames in enumerate(excerpt.bodies):
            by_body[excerpt.person, body].append(front_end.standardize_frames(_select_usable(frames)))
    people = [np.concatenate(own) for own in by_body.values()]
    residuals = [frames - frames.mean(axis=0) for frames in people]
    return [np.cov([frames.mean(axis=0) for frames in people], rowvar=False)] + [
        _compute_second_moment(np.concatenate([_compute_window_means(own, length) for own in residuals]))
        for length in _WINDOW_WEIGHTS
    ]


def _pair_frames(front_end: Embedder, excerpts: Iterable[Excerpt], variant: str) -> Iterator[FloatArray]:
    """Yield per excerpt the standardized frames under `variant`, with the same frames as recorded to their right."""
    for excerpt in excerpts:
        clean = excerpt.bodies[excerpt.person.get_body(variant)]
        pair = np.hstack([front_end.standardize_frames(f) for f in (excerpt.variants.get(variant, clean), clean)])
        if len(usable := pair[~np.isnan(pair[:, 0] + pair[:, -1])]):
            yield usable


def _select_usable(frames: FloatArray) -> FloatArray:
    return frames[~np.isnan(frames[:, 0])]


def _compute_window_means(frames: FloatArray, length: int) -> FloatArray:
    count = len(frames) // length
    return np.asarray(frames[: count * length].reshape(count, length, frames.shape[1]).mean(axis=1))


def _compute_second_moment(vectors: Sequence[FloatArray] | FloatArray) -> FloatArray:
    matrix = np.asarray(vectors)
    return np.asarray(matrix.T @ matrix / len(matrix), float)
