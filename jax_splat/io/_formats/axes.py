"""Carries rows from a file's axes to ours and back, in place, harmonics included."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jax_splat._geometry.harmonics_rotation import turned_rest
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.quantization import log_from_scale, unit_quats

# The axes in which each harmonic of degree 1 to 3 is odd.
_ODD_AXES = ["y", "z", "x", "xy", "yz", "", "xz", "", "y", "xyz", "y", "z", "x", "z", "x"]
# Above the rounding of a rotation that was stored as float32.
_UNIFORM_TOLERANCE = 1e-5


def flip(rows: SceneArrays, signs: Float[np.ndarray, "3"]) -> None:
    """Reverses the axes that have -1, exactly."""
    rows.means[:] *= signs
    rows.quats[:, 1:] *= signs * signs.prod()
    rows.rest[:] *= _parities(signs)[: rows.rest.shape[1], None]


def map_linearly(rows: SceneArrays, matrix: Float[np.ndarray, "3 3"]) -> None:
    """A covariance becomes `matrix · Σ · matrixᵀ`. Harmonics follow the matrix's rotation."""
    left, stretches, right = np.linalg.svd(matrix)
    turn = left @ right
    is_uniform = np.ptp(stretches) < _UNIFORM_TOLERANCE * stretches[0]
    mixing = _harmonics_matrix(turn, rows.rest.shape[1])
    for _, block in rows.blocks():
        block.means[:] = block.means @ matrix.T
        block.rest[:] = mixing @ block.rest
        if is_uniform:
            _turn_shapes(block, turn)
            block.log_scales[:] += math.log(stretches.mean())
        else:
            _stretch_shapes(block, matrix)


def _parities(signs: Float[np.ndarray, "3"]) -> Float[np.ndarray, "15"]:
    products = [math.prod(signs["xyz".index(axis)] for axis in axes) for axes in _ODD_AXES]
    return np.array(products, np.float32)


def _harmonics_matrix(turn: Float[np.ndarray, "3 3"], size: int) -> Float[np.ndarray, "size size"]:
    # The usual half turn is exact, and compiles nothing.
    if size == 0 or np.array_equal(np.abs(turn), np.eye(3)):
        return np.diag(_parities(np.diag(turn))[:size])
    return np.asarray(turned_rest(jnp.eye(size), jnp.asarray(turn)))


def _turn_shapes(rows: SceneArrays, turn: Float[np.ndarray, "3 3"]) -> None:
    # An ellipsoid is its own image through its centre, so a mirror acts as a rotation.
    quat = _quats(turn[None])[0]
    w, vector = rows.quats[:, :1].copy(), rows.quats[:, 1:]
    rows.quats[:, 0] = quat[0] * w[:, 0] - vector @ quat[1:]
    rows.quats[:, 1:] = quat[0] * vector + w * quat[1:] + np.cross(quat[1:], vector)


def _stretch_shapes(rows: SceneArrays, matrix: Float[np.ndarray, "3 3"]) -> None:
    from scipy.spatial.transform import Rotation

    good = rows.usable_rows()
    frames = Rotation.from_quat(unit_quats(rows.quats[good]), scalar_first=True).as_matrix()
    factors = matrix @ (frames * np.exp(rows.log_scales[good, None], dtype=np.float64))
    axes, scales, _ = np.linalg.svd(factors)
    rows.quats[good] = _quats(axes)
    rows.log_scales[good] = log_from_scale(scales)


def _quats(frames: Float[np.ndarray, "N 3 3"]) -> Float[np.ndarray, "N 4"]:
    # Here, so that the other formats load without it.
    from scipy.spatial.transform import Rotation

    proper = frames * np.sign(np.linalg.det(frames))[:, None, None]
    return Rotation.from_matrix(proper).as_quat(scalar_first=True)
