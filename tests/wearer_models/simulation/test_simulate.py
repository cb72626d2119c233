from itertools import combinations

import numpy as np
import pytest

from wearer_models.core.channels import CHANNELS, COLUMN_INDEX, JOINTS, PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.quaternions import conjugate_quaternions, multiply_quaternions, rotate_vectors
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate


@pytest.fixture(scope="module")
def recording():
    return concatenate_samples(simulate(1, 60))


def get_part(samples, name):
    return samples.values[:, PARTS[name].columns]


def get_tracked_mask(samples, name):
    return ~np.isnan(get_part(samples, name)[:, 0])


def compute_bone_lengths(samples):
    joints = get_part(samples, "right_hand")[get_tracked_mask(samples, "right_hand")].reshape(-1, 26, 7)[..., :3]
    bones = [index for index, joint in enumerate(JOINTS) if index > 1 and not joint.endswith("tip")]
    return np.linalg.norm(np.diff(joints, axis=1), axis=2)[:, bones]


def test_batches_are_bounded_and_deterministic(recording):
    batches = list(simulate(1, 60))
    assert max(map(len, batches)) <= 2700
    assert batches[0].time[0] == 0
    assert 0.97 * 60 * 270 < len(recording) <= 60 * 270
    assert not recording.markers
    np.testing.assert_array_equal(concatenate_samples(batches).values, recording.values)


@pytest.mark.parametrize(("seconds", "rate", "row_count"), [(0.001, 270, 1), (2, 1, 2), (10.004, 270, 2701)])
def test_short_durations(seconds, rate, row_count):
    assert len(concatenate_samples(simulate(0, seconds, rate))) == pytest.approx(row_count, rel=0.03)


@pytest.mark.parametrize(
    "arguments", [(-1, 1), (0, 0), (0, np.nan), (0, np.inf), (0, 1, 0), (0, 1, 1e9), (0, 1, 90, -1)]
)
def test_invalid_arguments_are_rejected_before_iteration(arguments):
    with pytest.raises(WearerError):
        simulate(*arguments)


def test_movement_does_not_depend_on_the_rate(recording):
    slow = concatenate_samples(simulate(1, 60, rate=72))
    order = np.argsort(recording.time)
    for channel in ("head_px", "head_py", "head_wy"):
        expected = np.interp(slow.time, recording.time[order], recording.values[order, COLUMN_INDEX[channel]])
        error = np.abs(slow.values[:, COLUMN_INDEX[channel]] - expected)
        assert np.percentile(error, 95) < 0.005 * expected.std()


@pytest.mark.parametrize("person", range(8))
def test_people_are_plausible(person):
    samples = concatenate_samples(simulate(person, 20, rate=90))
    head = get_part(samples, "head")
    assert 1.25 < head[:, 1].min() < head[:, 1].max() < 2
    for name in ("left", "right", "left_hand", "right_hand"):
        assert np.nanmax(np.linalg.norm(get_part(samples, name)[:, :3] - head[:, :3], axis=1)) < 1.15
    quaternions = samples.values[:, [index for index, name in enumerate(CHANNELS) if name[-3:-1] == "_q"]]
    assert np.nanmax(np.abs(np.linalg.norm(quaternions.reshape(-1, 4), axis=1) - 1)) < 1e-5
    assert 0.052 < get_part(samples, "ipd")[0, 0] < 0.074
    face = np.hstack([get_part(samples, "face"), get_part(samples, "tongue")])
    assert 0 <= face.min() < face.max() <= 1
    assert samples.values[:, COLUMN_INDEX["face_eyes_closed_l"]].max() > 0.8
    assert np.ptp(compute_bone_lengths(samples), axis=0).max() < 1e-5
    left, right = (rotate_vectors(get_part(samples, eye), np.array([0, 0, -1.0])) for eye in ("left_eye", "right_eye"))
    assert np.mean(left[:, 0] - right[:, 0]) > 0, "the eyes converge"


def test_velocities_match_the_poses(recording):
    intervals = np.diff(recording.time)
    is_regular = np.abs(intervals * 270 - 1) < 0.2
    pose, velocity = get_part(recording, "head").astype(float), get_part(recording, "head_velocity")[:-1]
    delta_rotation = multiply_quaternions(pose[1:, 3:], conjugate_quaternions(pose[:-1, 3:]))
    change = np.hstack([np.diff(pose[:, :3], axis=0), 2 * delta_rotation[:, :3] * np.sign(delta_rotation[:, 3:])])
    np.testing.assert_allclose(change[is_regular] / intervals[is_regular, None], velocity[is_regular], atol=0.02)


def test_people_differ_more_than_their_sessions():
    def simulate_bone_lengths(person, seed):
        return compute_bone_lengths(concatenate_samples(simulate(person, 2, rate=30, seed=seed)))[0]

    within = [
        np.linalg.norm(simulate_bone_lengths(person, 0) - simulate_bone_lengths(person, 1)) for person in range(5)
    ]
    between = [
        np.linalg.norm(simulate_bone_lengths(a, 0) - simulate_bone_lengths(b, 0)) for a, b in combinations(range(5), 2)
    ]
    assert 0 < min(within) < max(within) < min(between)


def test_alvr_timing_and_tracking_artifacts(recording):
    intervals = np.diff(recording.time) * 270
    assert (intervals == 0).any()
    assert -2 < intervals.min() < 0
    assert intervals.max() > 4
    assert ((intervals > 0) & (intervals < 0.1)).sum() > 20
    head = get_part(recording, "head")[:, 3:]
    assert (np.sum(head[1:] * head[:-1], axis=1) < -0.9).any()
    for name, hz in (("left_eye", 90), ("face", 30)):
        assert np.diff(get_part(recording, name), axis=0).any(axis=1).sum() == pytest.approx(60 * hz, rel=0.05)
    frozen = sum(
        (np.diff(get_part(recording, side)[:, :3], axis=0) == 0).all(axis=1)[intervals > 0].sum()
        for side in ("left", "right")
    )
    assert frozen > 100


def test_skeletons_alternate_with_controllers(recording):
    for start in range(0, 41, 5):
        window = recording[start * 270 : (start + 20) * 270]
        controller, skeleton = get_tracked_mask(window, "left"), get_tracked_mask(window, "left_hand")
        assert (controller | skeleton).all()
        assert (controller & ~skeleton).any()
        assert (skeleton & ~controller).any()
        assert np.isfinite(window.values).all(axis=1).any()
