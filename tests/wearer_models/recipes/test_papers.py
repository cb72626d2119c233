import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from wearer_models.core.channels import PARTS, SENSOR_GROUPS
from wearer_models.core.errors import WearerError
from wearer_models.core.protocols import EnrollmentSegment
from wearer_models.core.samples import HEADSET_OFF, Samples, concatenate_samples
from wearer_models.decision.majority import MajorityVote
from wearer_models.recipes.pipeline import Pipeline, extract_features
from wearer_models.recipes.registry import create_recipe
from wearer_models.simulation import simulate

pytestmark = pytest.mark.filterwarnings("error")


@cache
def simulate_all_sensors(person, duration_s, seed):
    return concatenate_samples(simulate(person, duration_s, rate=72, seed=seed))


def simulate_person(person, duration_s=60, seed=0, without=()):
    samples = simulate_all_sensors(person, duration_s, seed)
    values = samples.values.copy()
    for part in PARTS.values():
        if part.name in without or part.group in without:
            values[:, part.columns] = np.nan
    return Samples(samples.time, values)


def fit_model(name, streams, **settings):
    recipe = create_recipe(name, {"trees": 20} | settings)
    return recipe.fit_model(
        [EnrollmentSegment(person, extract_features(recipe, [samples])) for person, samples in enumerate(streams)]
    )


def run_pipeline(model, samples, batch_size=10**6):
    pipeline = Pipeline(model)
    decisions = [
        v
        for start in range(0, len(samples), batch_size)
        for v in pipeline.process_samples(samples[start : start + batch_size])
    ]
    return decisions + pipeline.flush()


def summarize_decisions(decisions):
    return [
        (v.time_s, v.block_prediction, v.group_predictions, v.top_person_index, v.confidence, v.state)
        for v in decisions
    ]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("behavr", {}),
        ("behavr", {"classifier": "xgboost", "block_s": 1, "hop_s": 0.5}),
        ("moore", {"classifier": "knn", "devices": "head", "representation": "position"}),
        ("moore", {"classifier": "boosting", "derivative": True}),
    ],
)
def test_restored_model_gives_equal_decisions_for_any_batching(name, settings):
    model = fit_model(name, map(simulate_person, range(3)), **settings)
    restored = model.recipe.restore_model(3, model.to_arrays())
    for person in range(3):
        whole = run_pipeline(model, simulate_person(person, 15, 1))
        assert summarize_decisions(whole) == summarize_decisions(
            run_pipeline(restored, simulate_person(person, 15, 1), batch_size=11)
        )
        assert run_pipeline(model, simulate_person(person))[-1].top_person_index == person
        assert {decision.state for decision in whole} == {"identified"}


def test_behavr_identifies_later_samples_with_all_groups():
    model = fit_model("behavr", [simulate_person(person, 120)[: 60 * 72] for person in range(3)])
    assert len(model.classifiers["hands"].columns) == 400
    results = [run_pipeline(model, simulate_person(person, 120)[60 * 72 :]) for person in range(3)]
    assert [decisions[-1].top_person_index for decisions in results] == [0, 1, 2]
    assert {group for decisions in results for decision in decisions for group in decision.group_predictions} == set(
        SENSOR_GROUPS
    )


def test_group_missing_from_one_enrollment_does_not_vote():
    streams = [
        simulate_person(0),
        simulate_person(1),
        simulate_person(2, without=("face", "eyes", "hands", "left", "right")),
    ]
    model = fit_model("behavr", streams)
    assert set(model.classifiers) == {"head"}
    assert run_pipeline(model, simulate_person(2))[-1].top_person_index == 2
    assert (
        run_pipeline(fit_model("behavr", streams, shared_sensors_only=False), simulate_person(2))[-1].top_person_index
        != 2
    )


def test_enrollments_without_shared_sensor_are_rejected():
    with pytest.raises(WearerError, match="same sensors"):
        fit_model(
            "behavr", [simulate_person(0, without=("body", "eyes", "hands")), simulate_person(1, without=("face",))]
        )


def test_head_view_is_used_without_controllers():
    model = fit_model("moore", map(simulate_person, range(3)))
    for person in range(3):
        assert run_pipeline(model, simulate_person(person, without=("left", "right")))[-1].confidence > 0.95


def test_headset_off_marker_clears_votes():
    model = fit_model("behavr", map(simulate_person, range(2)))
    first, second = simulate_person(0), simulate_person(1)[:300]
    both = concatenate_samples(
        [first, Samples(second.time - second.time[0] + first.time[-1] + 1, second.values, {0: HEADSET_OFF})]
    )
    decisions = run_pipeline(model, both)
    marker_index = [decision.top_person_index for decision in decisions].index(None)
    assert (
        decisions[marker_index - 1].top_person_index,
        decisions[marker_index].state,
        decisions[marker_index + 1].top_person_index,
    ) == (0, "listening", 1)


def test_old_votes_expire_and_probability_breaks_ties():
    vote = MajorityVote(3, window_s=3)
    assert vote.add_block(1, {"body": (0, 0.4), "face": (2, 0.9)}).block_prediction == 2
    assert vote.add_block(2, {"body": (0, 0.4)}).top_person_index == 0
    idle = vote.add_block(3, {})
    assert (idle.block_prediction, idle.top_person_index, idle.confidence) == (None, 0, pytest.approx(2 / 3))
    assert vote.add_block(5, {"body": (1, 0.1)}).probabilities.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("behavr", "classifier", "knn"),
        ("behavr", "groups", "body,feet"),
        ("behavr", "trees", 0),
        ("moore", "devices", ""),
        ("moore", "representation", "7d"),
        ("moore", "vote_s", "nan"),
    ],
)
def test_invalid_setting_error_names_setting(name, setting, value):
    with pytest.raises(WearerError, match=setting):
        create_recipe(name, {setting: value})


def test_identification_imports_no_training_library(tmp_path):
    np.savez(tmp_path / "model.npz", **fit_model("behavr", map(simulate_person, range(2))).to_arrays())
    script = f"""
import sys, numpy
from wearer_models.recipes.pipeline import Pipeline
from wearer_models.recipes.registry import create_recipe
from wearer_models.core.samples import Samples, create_untracked_values
create_recipe("moore")
model = create_recipe("behavr").restore_model(2, numpy.load({str(tmp_path / "model.npz")!r}))
values = numpy.random.default_rng(0).random(create_untracked_values(300).shape, "f4")
assert Pipeline(model).process_samples(Samples(numpy.arange(300) / 72, values))[-1].top_person_index is not None
assert not {{"sklearn", "xgboost", "scipy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
