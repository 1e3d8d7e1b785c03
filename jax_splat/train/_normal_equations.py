"""The normal equations of a picture against its photo, from sharp to very blurred."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

# A step of Gauss-Newton cuts the error to about a quarter, so closer levels would be skipped.
_SHRINK = 4
_LEAST_SIDE = 6
# Of Cauchy's loss: a pixel whose channels are this far off counts half.
_OUTLIER_ERROR = 0.15


class Equations(NamedTuple):
    """The robust loss, and its gradient and Gauss-Newton matrix, as means over the pixels."""

    loss: Float[Array, "*levels"]
    gradient: Float[Array, "*levels P"]
    matrix: Float[Array, "*levels P P"]


def strides_of(height: int, width: int) -> list[int]:
    """The side of each level's pixels, finest first."""
    strides = [1]
    while (factor := min(_SHRINK, min(height, width) // (strides[-1] * _LEAST_SIDE))) > 1:
        strides.append(strides[-1] * factor)
    return strides


def equations_by_level(
    error: Float[Array, "H W C"],
    jacobian: Float[Array, "P H W C"],
    mask: Bool[Array, "H W"] | None,
) -> Equations:
    """Blurs the error and not the two pictures, so that no masked pixel leaks into a level."""
    # This also keeps the mask from being a constant, which XLA would take seconds to pool.
    mask = jnp.all(jnp.isfinite(error), axis=-1) & (True if mask is None else mask)
    columns = jnp.where(mask[..., None], jnp.concatenate([error[None], jacobian]), 0)
    counts = jnp.float32(mask[..., None])
    levels = [_equations(columns, counts)]
    strides = np.array(strides_of(*mask.shape))
    for factor in (strides[1:] // strides[:-1]).tolist():
        columns, counts = _pooled(columns, factor), _pooled(counts, factor)
        levels.append(_equations(columns / jnp.maximum(counts, 1), counts))
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *levels)


def damped_step(
    matrix: Float[Array, "P P"], gradient: Float[Array, " P"], damping: Float[ArrayLike, ""]
) -> Float[Array, " P"]:
    """Marquardt's, by plain elimination: a GPU takes longer to load its solvers than to align."""
    diagonal = jnp.diagonal(matrix)
    # A motion that changes nothing, as along an orthographic camera's axis, gets no step.
    matrix += jnp.diag(jnp.where(diagonal > 0, damping * diagonal, 1))
    rows = jnp.column_stack([matrix, -gradient])
    for i in range(len(rows)):
        pivot = rows[i] / rows[i, i]
        rows = jnp.where(np.arange(len(rows))[:, None] == i, pivot, rows - rows[:, i, None] * pivot)
    return rows[:, -1]


def _pooled(pictures: Float[Array, "*P H W C"], factor: int) -> Float[Array, "*P h w C"]:
    """Sums over windows that overlap by half, which change smoothly as the picture slides."""
    lead = (1,) * (pictures.ndim - 3)
    window, strides = (*lead, 2 * factor, 2 * factor, 1), (*lead, factor, factor, 1)
    return jax.lax.reduce_window(pictures, np.float32(0), jax.lax.add, window, strides, "SAME")


def _equations(columns: Float[Array, "1+P h w C"], counts: Float[Array, "h w 1"]) -> Equations:
    shares = counts / jnp.maximum(jnp.sum(counts), 1)
    squares = jnp.mean(columns[0] ** 2, axis=-1, keepdims=True) / _OUTLIER_ERROR**2
    loss = _OUTLIER_ERROR**2 * jnp.sum(shares * jnp.log1p(squares))
    rows = (columns * jnp.sqrt(shares / (1 + squares))).reshape(len(columns), -1)
    # Not a matrix product, which a GPU rounds to 10 bits, and is slow at for so thin a result.
    products = jnp.sum(rows[1:, None] * rows, axis=-1)
    return Equations(loss, products[:, 0], products[:, 1:])
