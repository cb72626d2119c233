from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from strategies import generate_streams, split_randomly
from wearer_models.core.channels import DEVICES, HANDS, PARTS
from wearer_models.core.frames import GROUP_BY_FEATURE_SET, STATIONARY_SET
from wearer_models.core.samples import RECENTER, Samples, concatenate_samples, create_untracked_values
from wearer_models.recipes.default import DefaultRecipe
from wearer_models.recipes.pipeline import extract_features
from wearer_models.simulation import simulate

pytestmark = pytest.mark.filterwarnings("error")
RECIPE = DefaultRecipe()


@pytest.fixture(scope="module")
def recording():
    return concatenate_samples(simulate(0, 40, rate=72))


def modify_parts(samples, **parts):
    values = samples.values.copy()
    for name, modify in parts.items():
        values[:, PARTS[name].columns] = modify(values[:, PARTS[name].columns])
    return replace(samples, values=values)


def get_usable_sets(samples):
    features = extract_features(RECIPE, [samples])
    return {name for name in features.sets if features.get_usable_mask(name).any()}


def assert_features_close(actual, expected, tolerance):
    assert actual.time_s.tolist() == expected.time_s.tolist()
    for name in actual.sets.keys() | expected.sets.keys():
        assert actual.get_usable_mask(name).tolist() == expected.get_usable_mask(name).tolist(), name
        if actual.get_usable_mask(name).any():
            np.testing.assert_allclose(actual.sets[name], expected.sets[name], atol=tolerance, err_msg=name)


def test_every_simulated_part_has_features(recording):
    assert get_usable_sets(recording) >= set(GROUP_BY_FEATURE_SET) - {"head_turn", "one_eye"}


def test_features_are_invariant_to_position_heading_and_quaternion_sign(recording):
    rotation, rng = Rotation.from_euler("y", 130, degrees=True), np.random.default_rng(0)

    def transform_poses(values):
        poses = values.reshape(-1, 7).astype(float)
        valid = np.linalg.norm(poses[:, 3:], axis=1) > 0.5
        poses[valid, :3] = rotation.apply(poses[valid, :3]) + np.array([1.2, 0, -0.7])
        poses[valid, 3:] = (rotation * Rotation.from_quat(poses[valid, 3:])).as_quat() * rng.choice(
            [-1, 1], (valid.sum(), 1)
        )
        return poses.reshape(values.shape)

    moved = modify_parts(recording, **dict.fromkeys(DEVICES + HANDS, transform_poses))
    assert_features_close(extract_features(RECIPE, [moved]), extract_features(RECIPE, [recording]), 0.01)


def test_features_are_invariant_to_duplicates_and_ipd(recording):
    recording = replace(recording, time=np.arange(len(recording)) / 72)
    repeated = Samples((recording.time[:, None] + [0, 0.002]).ravel(), recording.values.repeat(2, axis=0))
    actual, expected = (
        extract_features(RECIPE, [samples])[:-1]
        for samples in (modify_parts(repeated, ipd=lambda v: v + 0.005), recording)
    )
    for name in ("head", "left", "eyes"):
        np.testing.assert_allclose(actual.sets[name], expected.sets[name], atol=1e-4)


def test_hand_scale_changes_bone_lengths_but_not_angles(recording):
    larger = modify_parts(recording, left_hand=lambda values: values * np.tile([1.1] * 3 + [1] * 4, 26))
    difference = np.nanmean(
        extract_features(RECIPE, [larger]).sets["left_hand"] - extract_features(RECIPE, [recording]).sets["left_hand"],
        0,
    )
    assert np.isclose(difference, np.log(1.1), atol=0.002).sum() == 24
    assert np.abs(difference[:23]).max() < 0.015


@pytest.mark.parametrize(
    ("parts", "excluded_set"),
    [(["left"], "left"), (["left_eye", "right_eye"], "eyes"), (["right_hand"], "right_hand"), (["face"], "face")],
)
def test_only_the_frozen_part_is_excluded(recording, parts, excluded_set):
    frozen = modify_parts(recording, **dict.fromkeys(parts, lambda values: values[~np.isnan(values[:, 0])][-1]))
    assert get_usable_sets(frozen) - {"one_eye"} == get_usable_sets(recording) - {excluded_set, "one_eye"}


def test_one_eye_and_rotation_only_head_have_separate_sets(recording):
    assert (
        "one_eye" in (sets := get_usable_sets(modify_parts(recording, right_eye=lambda v: np.nan)))
        and "eyes" not in sets
    )
    sets = get_usable_sets(modify_parts(recording, head=lambda values: values * ([np.nan] * 3 + [1] * 4)))
    assert "head_turn" in sets and not sets & {"head", "height", "left"}


@pytest.mark.parametrize("noise", [0, 5e-5, 1e-3])
def test_stationary_headset_excludes_all_other_sets(recording, noise):
    rng = np.random.default_rng(0)
    stationary = modify_parts(recording, head=lambda values: values[100] + rng.normal(0, noise, values.shape))
    assert get_usable_sets(stationary) == {STATIONARY_SET}
    assert not any(blocks.any() for blocks in RECIPE.get_usable_masks(extract_features(RECIPE, [stationary])).values())


def test_other_groups_are_usable_without_a_head(recording):
    assert get_usable_sets(modify_parts(recording, head=lambda v: np.nan)) >= {"eyes", "left_hand", "face"}


def test_oscillation_peaks_at_its_frequency_and_axis():
    def find_spectral_peak(frequency_hz):
        time = np.arange(0, 4, 1 / 270)
        values = create_untracked_values(len(time))
        angles = np.c_[0.002 * np.sin(2 * np.pi * frequency_hz * time), 0.05 * time]
        values[:, PARTS["head"].columns] = np.c_[np.zeros((len(time), 3)), Rotation.from_euler("xy", angles).as_quat()]
        levels = extract_features(RECIPE, [Samples(time, values)]).sets["head_turn"][2, 237:273].reshape(6, 6)
        return np.unravel_index(levels.argmax(), levels.shape)

    assert [find_spectral_peak(frequency_hz) for frequency_hz in (3, 8, 14)] == [(1, 0), (3, 0), (5, 0)]


def test_features_do_not_span_a_marker(recording):
    marked = extract_features(RECIPE, [replace(recording, markers={1000: RECENTER})])
    restarted = extract_features(RECIPE, [recording[1000:]])
    np.testing.assert_allclose(marked.sets["head"][-len(restarted) :], restarted.sets["head"], atol=1e-4)


@pytest.mark.parametrize("hop_s", [0.1, 0.75, 1.0, 2.5])
def test_features_do_not_depend_on_batching(recording, hop_s):
    recipe, samples = DefaultRecipe(hop_s, hop_s), replace(recording[:900], markers={500: RECENTER})
    batches = [samples[row : row + 5] for row in range(0, len(samples), 5)]
    assert_features_close(extract_features(recipe, batches), extract_features(recipe, [samples]), 1e-6)


@given(generate_streams(), st.sampled_from([0.1, 1.0, 3.0]), st.integers(0, 99), st.sampled_from([1, 0.02]))
def test_frames_are_all_finite_or_all_nan(samples, hop_s, seed, scale):
    # Noise scaled down around a valid quaternion passes the plausibility checks and reaches the feature code.
    samples = replace(samples, values=samples.values * np.float32(scale) + np.float32(0.5 * (scale < 1)))
    recipe = DefaultRecipe(hop_s, hop_s)
    features = extract_features(recipe, [samples])
    assert_features_close(extract_features(recipe, split_randomly(samples, seed)), features, 1e-4)
    for matrix in features.sets.values():
        frames = matrix.reshape(len(matrix) * int(np.ceil(hop_s)), -1)
        assert (np.isfinite(frames).all(axis=1) | np.isnan(frames).all(axis=1)).all()
