"""Pads an array along one axis."""

import jax.numpy as jnp
from jaxtyping import Array


def grown(array: Array, size: int, axis: int = 0, fill: float = 0) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return jnp.pad(array, widths, constant_values=fill)
