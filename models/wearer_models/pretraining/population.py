"""Fits a `PopulationModel` from a corpus."""

from collections.abc import Iterator, Sequence

import numpy as np

from wearer_models.core.frames import HEAD_SETS
from wearer_models.population.embedder import Embedder
from wearer_models.population.model import POPULATION_VERSION, PopulationMetadata, PopulationModel
from wearer_models.pretraining.calibration import fit_calibrator, fit_policy
from wearer_models.pretraining.corpus import FOLD_COUNT, Excerpt, Person
from wearer_models.pretraining.embedders import fit_experts, fit_front_end
from wearer_models.pretraining.households import HouseholdSimulator, Trials

UNLABELED_DATASETS = ("scenes",)
"""Datasets whose labels are in doubt. They shape the embedders, but no calibration."""
HOUSEHOLD_COUNTS = {"head": 3200, "head_turn": 1200}
_UNSEEN_DATASET_FRACTION = 0.15
_SIMULATED_HOUSEHOLD_COUNT = 450


def fit_population(excerpts: Sequence[Excerpt], simulated: Sequence[Excerpt], scale: float = 1.0) -> PopulationModel:
    """Fit every part to `excerpts`, with `scale` times the usual number of households. All seeds are fixed.

    `simulated` people differ less than real ones, and also vary less. The calibrator sees some households of them, so
    that it holds for the demo. They shape neither the embedders nor the thresholds.
    """
    fitted, households = {}, list[Trials]()
    for name in HEAD_SETS:
        own = [excerpt for excerpt in excerpts if excerpt.set_name == name]
        front_end = fit_front_end(own)
        fitted[name] = fit_experts(front_end, own)
        households += simulate_households(front_end, own, round(HOUSEHOLD_COUNTS[name] * scale))
    simulator = HouseholdSimulator(fitted["head"], simulated, np.random.default_rng(0))
    extra_households = [simulator.draw_trials("same") for _ in range(round(_SIMULATED_HOUSEHOLD_COUNT * scale))]
    calibrator = fit_calibrator(households + extra_households)
    change_detector, thresholds = fit_policy(households, calibrator)
    embedders = {name: own.embedder for name, own in fitted.items()}
    datasets = sorted({excerpt.person.dataset for excerpt in excerpts})
    metadata = PopulationMetadata(POPULATION_VERSION, datasets, thresholds)
    return PopulationModel(metadata, embedders, calibrator, change_detector)


def simulate_households(front_end: Embedder, excerpts: Sequence[Excerpt], household_count: int) -> Iterator[Trials]:
    """Cross-fit: people are embedded by experts that saw neither them nor, for some households, their dataset."""
    rng = np.random.default_rng(0)
    datasets = sorted({excerpt.person.dataset for excerpt in excerpts} - set(UNLABELED_DATASETS))
    people = {excerpt.person for excerpt in excerpts if excerpt.person.dataset in datasets}
    for fold in range(FOLD_COUNT):
        held_out = {person for person in people if person.fold == fold}
        for simulator in _create_simulators(front_end, excerpts, held_out, rng):
            count = household_count * (1 - _UNSEEN_DATASET_FRACTION) / FOLD_COUNT / len(datasets)
            yield from (simulator.draw_trials() for _ in range(round(count)))
    for name in datasets:
        held_out = {person for person in people if person.dataset == name}
        for simulator in _create_simulators(front_end, excerpts, held_out, rng):
            # The activity is new to these experts as it is, so it gets no synthetic shift.
            count = household_count * _UNSEEN_DATASET_FRACTION / len(datasets)
            yield from (simulator.draw_trials("same") for _ in range(round(count)))


def _create_simulators(
    front_end: Embedder, excerpts: Sequence[Excerpt], held_out: set[Person], rng: np.random.Generator
) -> Iterator[HouseholdSimulator]:
    """Yield one simulator for each dataset of the people `held_out`, with experts that are fitted to the others."""
    fitted = fit_experts(front_end, [excerpt for excerpt in excerpts if excerpt.person not in held_out])
    for name in sorted({person.dataset for person in held_out}):
        yield HouseholdSimulator(
            fitted, [e for e in excerpts if e.person in held_out and e.person.dataset == name], rng
        )
