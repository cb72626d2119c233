import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wearer_models.core.channels import COLUMN_INDEX, PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, concatenate_samples, create_untracked_values, split_batches
from wearer_models.defences.defence import Defence
from wearer_models.defences.filters import create_noise_filter
from wearer_models.defences.registry import create_defence, create_plugin_defence
from wearer_models.simulation import simulate
from wearer_models.studies.privacy.distortion import POSITION_ERROR, ROTATION_ERROR, DistortionExtractor

pytestmark = pytest.mark.filterwarnings("error")

SIGNAL_DEFENCES = ["lowpass", "spectral", "rate", "precision"]
EYE_NOISE = Defence.from_builtin(create_noise_filter, {"left_eye_qx": 0.02})
DEFENCES = [
    EYE_NOISE,
    *map(create_defence, [*SIGNAL_DEFENCES, "velocities", "height+height-offset+no-face", "height-fixed"]),
]


@pytest.fixture(scope="module")
def samples():
    return concatenate_samples(simulate(0, 15, rate=72))


def apply_defence(defence, *batches, seed=(0,)):
    return concatenate_samples(defence.transform_batches(batches, seed))


def compute_rms(result, quantity):
    return np.sqrt(result[quantity][0] / result[quantity][1])


def create_head_samples(time, height=0.0, yaw=0.0):
    values = create_untracked_values(len(time))
    values[:, :7] = 0
    values[:, 1], values[:, 4], values[:, 6] = height, np.sin(yaw / 2), np.cos(yaw / 2)
    return Samples(time, values)


@pytest.mark.parametrize("defence", DEFENCES, ids=lambda defence: defence.key[:30])
def test_defence_accepts_invalid_values_and_is_independent_of_batch_size(samples, defence):
    values = samples.values.copy()
    values[100], values[200], values[300], values[380:600] = np.inf, 0, 3e38, np.nan
    invalid_samples = Samples(samples.time, values.copy(), {5: "recenter"})
    batched = apply_defence(defence, *split_batches([invalid_samples], 97))
    np.testing.assert_allclose(batched.values, apply_defence(defence, invalid_samples).values, atol=1e-5)
    np.testing.assert_array_equal(invalid_samples.values, values)
    assert batched.markers == invalid_samples.markers
    assert all(np.isfinite(array).all() for array in DistortionExtractor(defence, (0,))([invalid_samples]).values())


@pytest.mark.parametrize("name", SIGNAL_DEFENCES)
def test_signal_defence_withholds_velocities(samples, name):
    shared = apply_defence(create_defence(name), replace(samples, values=np.nan_to_num(samples.values)))
    assert np.isnan(shared.values[:, PARTS["head_velocity"].columns]).all()
    np.testing.assert_allclose(np.linalg.norm(shared.values[:, 3:7], axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("frequency_hz", [0.2, 2, 8])
def test_lowpass_has_butterworth_gain_at_irregular_intervals(frequency_hz):
    time = np.random.default_rng(0).uniform(0.002, 0.006, 5000).cumsum()
    samples = create_head_samples(time, np.sin(2 * np.pi * frequency_hz * time))
    amplitude = apply_defence(create_defence("lowpass=2"), samples).values[1000:, 1].std() * np.sqrt(2)
    assert amplitude == pytest.approx((1 + (frequency_hz / 2) ** 4) ** -0.5, rel=0.05)


def test_lowpass_ignores_quaternion_sign_flips():
    time = np.arange(500) / 72
    samples = create_head_samples(time, yaw=time)
    flipped = replace(samples, values=samples.values * np.where(np.arange(500) % 3, 1, -1)[:, None].astype("f4"))
    expected, actual = (apply_defence(create_defence("lowpass"), item).values for item in (samples, flipped))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_rate_and_precision_have_the_given_strength():
    time = np.arange(720) / 72
    samples = create_head_samples(time, height=time / 10)
    assert len(np.unique(apply_defence(create_defence("rate=5"), samples).values[:, 1])) == 50
    assert len(np.unique(apply_defence(create_defence("precision=0.1"), samples).values[:, 1])) == 11


def test_noise_without_a_seed_differs_between_calls(samples):
    first, second = (apply_defence(create_defence("height"), samples, seed=None).values[:, 1] for _ in range(2))
    assert np.std(first - second) > 0.05


def test_velocities_are_invariant_to_translation_and_rotation(samples):
    moved = samples.values.copy()
    moved[:, :3] += [2, 0.3, -1]
    moved[:, 3:7] = (Rotation.from_euler("xy", [0.4, 2]) * Rotation.from_quat(moved[:, 3:7])).as_quat()
    reconstructed, moved_reconstructed = (
        apply_defence(create_defence("velocities"), Samples(samples.time, v)).values for v in (samples.values, moved)
    )
    np.testing.assert_allclose(reconstructed, moved_reconstructed, atol=1e-3)
    assert np.isnan(reconstructed[:, PARTS["left_eye"].columns.start :]).all()
    height_changes = np.diff([reconstructed[:, COLUMN_INDEX["head_py"]], samples.values[:, COLUMN_INDEX["head_py"]]])
    assert np.corrcoef(height_changes)[0, 1] > 0.8


def test_distortion_covers_only_modified_parts(samples):
    jitter, spectral, eye_noise = (
        DistortionExtractor(defence, (0,))([samples])
        for defence in (create_defence("height=0.05"), create_defence("spectral=0.02"), EYE_NOISE)
    )
    assert compute_rms(jitter, POSITION_ERROR) == pytest.approx(0.05, rel=0.1)
    assert np.flatnonzero(jitter["counts"][1:].sum(axis=0)).tolist() == [COLUMN_INDEX["head_py"]]
    assert jitter[ROTATION_ERROR][1] == 0
    assert [compute_rms(spectral, name) for name in (POSITION_ERROR, ROTATION_ERROR)] == pytest.approx([0.02] * 2, 0.1)
    # Noise on one component of a quaternion near the identity rotates it by twice that angle.
    assert compute_rms(eye_noise, ROTATION_ERROR) == pytest.approx(0.04, rel=0.4)


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("", "there is no defence ''"),
        ("blur=1", "choose from height, "),
        ("height=5cm", "a number without a unit"),
        ("height=nan", "a number without a unit"),
        ("height=5", "0 to 1 metres"),
        ("height=0,05", "0 to 1 metres"),
        ("lowpass=1,5", "several strengths"),
        ("no-eyes=1", "takes no strength"),
        ("+".join(["rate=1,2"] * 30), "at most 100"),
        ("missing_module:attribute", "failed to load"),
        ("math:pi", "must be a function"),
    ],
)
def test_invalid_specification_is_rejected(monkeypatch, specification, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(WearerError, match=message):
        create_defence(specification)


@pytest.mark.parametrize(
    ("filter_batch", "message"),
    [
        (lambda batch: 1 / 0, "ZeroDivisionError"),
        (lambda batch: batch[::2], "as many rows"),
        (lambda batch: replace(batch, values=batch.values[:, :7]), "n rows of"),
    ],
)
def test_plugin_error_names_the_plugin(samples, filter_batch, message):
    with pytest.raises(WearerError, match=f"the defence broken failed: .*{message}"):
        apply_defence(create_plugin_defence("broken", lambda strength, rng: filter_batch, 1), samples)


def test_entry_point_key_covers_strength_and_imported_source(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "sample_defence-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: sample-defence\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[wearer.defences]\nsample = sample_defence:create\n")
    (tmp_path / "sample_defence.py").write_text("import sample_helper\ndef create(strength, rng): ...\n")
    (tmp_path / "sample_helper.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    original = create_defence("sample=2")
    assert original == create_defence("sample=2") != create_defence("sample=3")
    (tmp_path / "sample_helper.py").write_text("SCALE = 2\n")
    assert create_defence("sample=2") != original
