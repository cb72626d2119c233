import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from wearer_models.core.channels import CHANNEL_COUNT, COLUMN_INDEX, PARTS
from wearer_models.core.samples import RECENTER, Samples, create_untracked_values
from wearer_models.core.steps import Step
from wearer_models.features.behavr import FEATURE_NAMES
from wearer_models.features.readings import read_part
from wearer_models.features.statistics import RollingStatistics
from wearer_models.recipes.pipeline import extract_features
from wearer_models.recipes.registry import create_recipe

pytestmark = pytest.mark.filterwarnings("error")


def compute_reference(values):
    values = values[~np.isnan(values)].astype(float)
    if len(values) < 3:
        return [np.nan] * 5
    return [values.min(), values.max(), values.mean(), values.std(), np.median(values)]


def get_column(features, recipe, name, group="body"):
    return features.sets[group][:, recipe.feature_names[group].index(name)]


def create_rotating_head(seconds=4, rate=64):
    """Return a head that rises at 0.1 m/s and yaws at 1 rad/s, through the angle at which yaw and signs wrap."""
    time = np.arange(seconds * rate) / rate
    values = create_untracked_values(len(time))
    rotation = Rotation.from_euler("YXZ", np.c_[2 + time, 0 * time + 0.3, 0 * time - 0.2])
    values[:, PARTS["head"].columns] = np.c_[0 * time, 1.5 + 0.1 * time, 0 * time, rotation.as_quat()]
    return Samples(time, values)


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), st.sampled_from([0.1, 0.5, 1.0]), st.sampled_from([0, 1e3]))
def test_block_statistics_equal_a_plain_reference(seed, hops, hop_s, level):
    rng = np.random.default_rng(seed)
    rolling = RollingStatistics(hops * hop_s, hop_s)
    history = {}
    for index in np.cumsum(rng.choice([1, 1, 1, 2, 7], 15)):
        readings = (level + rng.normal(size=(4, rng.integers(1, 40))).round(rng.integers(0, 4))).astype(np.float32)
        readings[rng.random(4) < 0.2] = np.nan
        after_break, absent = rng.random(2) < 0.15
        history = {i: r for i, r in history.items() if i > index - hops and not after_break}
        if not absent:
            history[index] = readings.copy()
        step = Step(index * hop_s, (index + 1) * hop_s, np.empty(0), create_untracked_values(0), after_break)

        row = rolling.add_step(step, None if absent else readings)

        expected = [compute_reference(channel) for channel in np.hstack([np.empty((4, 0)), *history.values()])]
        np.testing.assert_allclose(np.full(20, np.nan) if row is None else row, np.ravel(expected), 1e-6, 1e-6)


@given(st.integers(0, 2**32 - 1), st.integers(1, 3))
def test_features_of_a_stream_equal_the_reference_on_its_samples(seed, hops):
    rng = np.random.default_rng(seed)
    time = np.arange(256) / 64
    values = rng.random((len(time), CHANNEL_COUNT), np.float32)
    recipe = create_recipe("behavr", {"block_s": hops / 2, "hop_s": 0.5})
    features = extract_features(recipe, [Samples(time, values)])
    last = time >= 4 - hops / 2
    for group, channel in [("body", "left_wy"), ("hands", "right_hand_wrist_pz"), ("face", "face_tongue_out")]:
        first = FEATURE_NAMES[group].index(f"{channel} min")
        np.testing.assert_allclose(
            features.sets[group][-1, first : first + 5], compute_reference(values[last, COLUMN_INDEX[channel]]), 1e-6
        )
    assert features.sets["eyes"][-1, -1] == pytest.approx(values[last, COLUMN_INDEX["ipd"]].mean())
    assert {group: rows.shape[1] for group, rows in features.sets.items()} == {
        "body": 165,
        "eyes": 46,
        "hands": 1820,
        "face": 350,
    }


ALL_REPRESENTATIONS = {"representation": "position,euler,quaternion,6d"}
RECIPES = [("behavr", {}), ("moore", ALL_REPRESENTATIONS), ("moore", ALL_REPRESENTATIONS | {"derivative": True})]


@pytest.mark.parametrize(("name", "settings"), RECIPES)
@pytest.mark.parametrize("hop_s", [1, 0.25])
def test_features_are_invariant_to_signs_and_batching_and_never_infinite(name, settings, hop_s):
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.choice([0, 1e-7, 0.01, 0.02, -0.01, 0.4], 600, p=[0.1, 0.1, 0.4, 0.3, 0.09, 0.01]))
    values = rng.normal(size=(len(time), CHANNEL_COUNT)).astype(np.float32)
    is_invalid = rng.random(values.shape) < 0.05
    values[is_invalid] = rng.choice([np.nan, np.inf, -np.inf, 3e38, 0], is_invalid.sum())
    values[200:350, PARTS["left"].columns] = 0
    flipped = values.copy()
    flipped[::3, [index for channel, index in COLUMN_INDEX.items() if channel[-3:-1] == "_q"]] *= -1
    recipe = create_recipe(name, settings | {"block_s": 1, "hop_s": hop_s})

    whole = extract_features(recipe, [Samples(time, values, {300: RECENTER})])
    other = Samples(time, flipped, {300: RECENTER})
    batched = extract_features(recipe, [other[start : start + 7] for start in range(0, len(time), 7)])

    assert whole.get_usable_mask("body").sum() >= 4
    for group, rows in whole.sets.items():
        assert not np.isinf(rows).any()
        np.testing.assert_array_equal(rows, batched.sets[group])


def test_invalid_values_are_filled_from_neighbours():
    values = create_untracked_values(5)
    values[:, COLUMN_INDEX["ipd"]] = [np.nan, 2, np.inf, 4, np.nan]
    assert read_part(values, "ipd").tolist() == [[2, 2, 2, 4, 4]]


def test_a_frozen_controller_is_absent_with_its_velocity():
    samples = create_rotating_head()
    for side in ("left", "right"):
        samples.values[:, PARTS[side].columns] = samples.values[:, PARTS["head"].columns]
        samples.values[:, PARTS[f"{side}_velocity"].columns] = 0
    samples.values[:, COLUMN_INDEX["left_py"]] = 1
    recipe = create_recipe("behavr")
    features = extract_features(recipe, [samples])
    tracked = {
        name.split("_")[0] for name, x in zip(FEATURE_NAMES["body"], features.sets["body"][1], strict=True) if x == x
    }
    assert tracked == {"head", "right"}
    assert set(features.sets) == {"body"}


def test_rotation_representations_equal_scipy():
    recipe = create_recipe("moore", ALL_REPRESENTATIONS)
    samples = create_rotating_head()
    features = extract_features(recipe, [samples])
    first = Rotation.from_quat(samples.values[:64, 3:7])
    matrix = first.as_matrix()
    expected = dict(zip(["yaw", "pitch", "roll"], first.as_euler("YXZ").T, strict=True))
    expected |= {"xz": matrix[:, 2, 0], "yx": matrix[:, 0, 1]}
    for channel, values in expected.items():
        assert get_column(features, recipe, f"head_{channel} mean")[0] == pytest.approx(values.mean(), abs=1e-5)


@pytest.mark.parametrize("rate", [32, 256])
def test_derivatives_are_per_second_and_do_not_jump_where_angles_wrap(rate):
    recipe = create_recipe("moore", ALL_REPRESENTATIONS | {"derivative": True})
    features = extract_features(recipe, [create_rotating_head(rate=rate)])
    for statistic in ("min", "max"):
        np.testing.assert_allclose(get_column(features, recipe, f"head_py {statistic}"), 0.1, atol=1e-3)
        np.testing.assert_allclose(get_column(features, recipe, f"head_yaw {statistic}"), 1, atol=1e-3)
        assert np.abs(get_column(features, recipe, f"head_qy {statistic}")).max() <= 0.501


def test_derivatives_do_not_span_a_recenter():
    samples = create_rotating_head()
    samples.values[128:, COLUMN_INDEX["head_py"]] += 1
    recipe = create_recipe("moore", {"derivative": True})
    features = extract_features(recipe, [Samples(samples.time, samples.values, {128: RECENTER})])
    np.testing.assert_allclose(get_column(features, recipe, "head_py max"), 0.1, atol=1e-3)
