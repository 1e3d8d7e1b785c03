"""Screen-space statistics, which leave the renderer as the gradient of a dummy input."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jax_splat._base.checks import MAX_VIEWS, static_int
from jax_splat._base.constants import MAX_COUNT


class Probe(eqx.Module):
    """A dummy input to `render` or `rasterize`, whose gradient holds densification statistics.

    Its values do nothing. The attributes below describe its gradient.

    Attributes:
        means: The gradient of each Gaussian's 2D mean, in pixels.
        absolute_means: The sum over pixels of the absolute value of each pixel's part of that.
        radii: The larger of the footprint's half width and half height, in pixels and not rounded.
            It is 0 for a Gaussian that no pixel sent a gradient to, such as a hidden one.

    A probe that `jax.vmap` maps gets these for each view. A shared one gets their sums.
    """

    means: Float[Array, "*batch N 2"]
    absolute_means: Float[Array, "*batch N 2"]
    radii: Float[Array, "*batch N"]

    @classmethod
    def zeros(cls, count: int, views: int | None = None) -> "Probe":
        """A float32 probe for `count` Gaussians. `views` adds a leading axis."""
        batch = () if views is None else (static_int("views", views, 0, MAX_VIEWS),)
        shape = (*batch, static_int("count", count, 0, MAX_COUNT))
        return cls(*(jnp.zeros(shape + row, jnp.float32) for row in ((2,), (2,), ())))
