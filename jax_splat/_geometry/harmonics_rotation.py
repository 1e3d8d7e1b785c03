"""Turns spherical harmonics.

A rotation maps each degree onto itself, linearly. The matrix of that map is found by turning the
basis at a few fixed directions and fitting the unturned basis to the result, which is exact.
"""

import functools
import math
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Well past the 7 functions of degree 3, so that the fit is well conditioned.
_DIRECTION_COUNT = 16


def turned_rest(
    rest: Float[Array, "*batch K-1 3"], rotation: Float[Array, "3 3"]
) -> Float[Array, "*batch K-1 3"]:
    """Coefficients that show along `rotation @ d` what `rest` shows along `d`."""
    directions, fit, same_degree = _samples()
    turned = _basis(jnp.matmul(directions, rotation, precision="highest"), jnp)
    size = rest.shape[-2]
    matrix = (jnp.matmul(fit, turned, precision="highest") * same_degree)[:size, :size]
    return jnp.einsum("jk,...kc->...jc", matrix, rest, precision="highest")


@functools.cache
def _samples() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Directions on a spiral, each degree's pseudo-inverse there, and the blocks of the degrees."""
    steps = np.arange(_DIRECTION_COUNT)
    z = 1 - (2 * steps + 1) / _DIRECTION_COUNT
    angle = steps * math.pi * (3 - math.sqrt(5))
    radius = np.sqrt(1 - z**2)
    directions = np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)
    basis = np.asarray(_basis(directions, np))
    degrees = np.repeat([1, 2, 3], [3, 5, 7])
    fit = np.concatenate([np.linalg.pinv(basis[:, degrees == d]) for d in (1, 2, 3)])
    return directions.astype(np.float32), fit.astype(np.float32), degrees[:, None] == degrees


def _basis(
    directions: Float[Array | np.ndarray, "D 3"], numpy: ModuleType
) -> Float[Array | np.ndarray, "D 15"]:
    """Degrees 1 to 3 of the 3DGS basis, each degree up to one factor, which the fit cancels."""
    x, y, z = directions.T
    root = math.sqrt
    first = [-y, z, -x]
    second = [2 * x * y, -2 * y * z, (3 * z * z - 1) / root(3), -2 * x * z, x * x - y * y]
    third = [
        -root(10) * y * (3 * x * x - y * y),
        root(240) * x * y * z,
        -root(6) * y * (5 * z * z - 1),
        2 * z * (5 * z * z - 3),
        -root(6) * x * (5 * z * z - 1),
        root(60) * z * (x * x - y * y),
        -root(10) * x * (x * x - 3 * y * y),
    ]
    return numpy.stack(first + second + third, axis=-1)
