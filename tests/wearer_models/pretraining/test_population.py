"""Pretraining, on a small corpus of simulated people, and the bundled results."""

from dataclasses import replace

import numpy as np
import pytest

from harness import simulate_samples
from wearer_models.backends.accumulator import Accumulator
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.evaluation.distortions import keep_parts
from wearer_models.population.model import DATASETS, POPULATION_NAMES, PopulationModel, load_population
from wearer_models.pretraining import households
from wearer_models.pretraining.corpus import Person, extract_excerpts
from wearer_models.pretraining.population import fit_population
from wearer_models.recipes.pipeline import extract_features
from wearer_models.recipes.registry import create_recipe


@pytest.mark.parametrize("name", POPULATION_NAMES)
def test_bundled_model_was_fitted_without_the_dataset_that_it_names(name):
    assert set(load_population(name).metadata.datasets) == set(DATASETS) - {name.removeprefix("without-")}


def test_unknown_population_is_rejected():
    with pytest.raises(WearerError, match="takes all, without-cafe"):
        create_recipe("default", {"population": "scenes"})


def test_simulated_households_accumulate_as_a_stream_does():
    frames = np.random.default_rng(0).normal(size=(households.STREAM_S, 3))
    frames[20:24] = np.nan
    expected, accumulator = households.compute_fading_means(frames), Accumulator()
    for time_s, row in enumerate(frames, 1):
        accumulator.add_frame({} if np.isnan(row[0]) else {"set": row}, 1.0)
        for index in np.flatnonzero(time_s == households.DECISION_TIMES_S):
            mean = accumulator.compute_means()["set"]
            np.testing.assert_allclose(mean.values, expected.values[0, index])
            np.testing.assert_allclose(mean.duration_s, expected.duration_s[0, index])


def test_fitted_population_ranks_unseen_people():
    excerpts = [
        excerpt
        for index in range(12)
        for seed in range(2)
        for samples in [keep_parts(simulate_samples(100 + index, 28, seed=seed), ["head"])]
        for excerpt in extract_excerpts(samples, Person("ab"[index % 2], index // 2), seed)
    ]
    population = PopulationModel.from_arrays(fit_population(excerpts, excerpts[::2], scale=0.04).to_arrays())
    assert population.metadata.datasets == ["a", "b"]

    recipe = create_recipe("default")
    enrollment, tests = (
        [extract_features(recipe, [keep_parts(simulate_samples(p, 40, seed=seed), ["head"])]) for p in range(3)]
        for seed in (0, 1)
    )
    empty = replace(recipe.fit_model([]), population=population)
    model = recipe.extend_model(empty, [], [EnrollmentSegment(*pair) for pair in enumerate(enrollment)])
    assert [model.create_identifier().identify_blocks(test)[-1].top_person_index for test in tests] == [0, 1, 2]
