"""Quaternions as arrays `[..., 4]` in the order x y z w. Leading axes broadcast, and NaN stays NaN."""

import numpy as np

from wearer_models.core.arrays import FloatArray


def multiply_quaternions(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the rotation that applies `second`, then `first`."""
    ax, ay, az, aw = (first[..., i] for i in range(4))
    bx, by, bz, bw = (second[..., i] for i in range(4))
    return np.stack(
        [
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
            aw * bw - ax * bx - ay * by - az * bz,
        ],
        axis=-1,
    )


def conjugate_quaternions(quaternions: FloatArray) -> FloatArray:
    """Return the inverses of the unit `quaternions`."""
    return quaternions * np.array([-1, -1, -1, 1], quaternions.dtype)


def rotate_vectors(quaternions: FloatArray, vectors: FloatArray) -> FloatArray:
    """Return `vectors` `[..., 3]` rotated by the unit `quaternions`."""
    x, y, z, w = (quaternions[..., i] for i in range(4))
    a, b, c = (vectors[..., i] for i in range(3))
    tx, ty, tz = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return np.stack([a + w * tx + y * tz - z * ty, b + w * ty + z * tx - x * tz, c + w * tz + x * ty - y * tx], axis=-1)


def _compute_matrix_coefficients() -> FloatArray:
    """Return the `[9, 16]` quadratic form that maps a quaternion q to its matrix, whose column k is q (e_k, 0) q*."""
    basis = np.eye(4)
    products = multiply_quaternions(basis[:, None, None], basis[:3])
    columns = multiply_quaternions(products, conjugate_quaternions(basis)[:, None])
    return columns[..., :3].swapaxes(-1, -2).reshape(16, 9).T


_MATRIX_COEFFICIENTS = _compute_matrix_coefficients()


def compute_rotation_matrices(components: FloatArray) -> FloatArray:
    """Return the matrices `[3, 3, ...]` of the unit quaternions `components` `[4, ...]`; columns are rotated axes."""
    products = (components[:, None] * components).reshape(16, -1)
    matrices: FloatArray = _MATRIX_COEFFICIENTS.astype(products.dtype, copy=False) @ products
    return matrices.reshape(3, 3, *components.shape[1:])


def align_quaternion_signs(quaternions: FloatArray) -> FloatArray:
    """Negate `quaternions` as needed so that consecutive ones along axis 0 have a non-negative dot product.

    The first quaternion keeps its sign. A pair that contains NaN causes no sign change.
    """
    flipped = np.zeros(quaternions.shape[:-1], bool)
    np.less(np.einsum("...i,...i->...", quaternions[1:], quaternions[:-1]), 0, out=flipped[1:])
    return np.where(np.logical_xor.accumulate(flipped, axis=0)[..., None], -quaternions, quaternions)
