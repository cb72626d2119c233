import numpy as np
from scipy.spatial.transform import Rotation

from wearer_models.core.quaternions import (
    align_quaternion_signs,
    compute_rotation_matrices,
    conjugate_quaternions,
    multiply_quaternions,
    rotate_vectors,
)

FIRST, SECOND = (Rotation.from_quat(q) for q in np.random.default_rng(0).normal(size=(2, 50, 4)))


def test_matrices_products_and_inverses_match_scipy():
    a, b = FIRST.as_quat(), SECOND.as_quat()
    for quaternions, expected in (
        (a, FIRST),
        (multiply_quaternions(a, b), FIRST * SECOND),
        (conjugate_quaternions(a), FIRST.inv()),
    ):
        np.testing.assert_allclose(
            np.moveaxis(compute_rotation_matrices(quaternions.T), -1, 0), expected.as_matrix(), atol=1e-12
        )


def test_rotate_vectors_broadcasts_one_vector():
    vector = np.array([0.3, -1.0, 2.0])
    np.testing.assert_allclose(rotate_vectors(FIRST.as_quat(), vector), FIRST.apply(vector), atol=1e-12)


def test_signs_are_aligned_per_joint():
    rotating = Rotation.from_rotvec(np.linspace(0, 3, 40)[:, None] * [0, 1, 0]).as_quat()
    smooth = np.stack([rotating, rotating[::-1]], axis=1)
    signs = np.random.default_rng(1).choice([-1.0, 1.0], (40, 2, 1))
    np.testing.assert_array_equal(align_quaternion_signs(smooth * signs), smooth * signs[0])
