"""Parts of a scene that move."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jax_splat._base.checks import as_leaf, check_trailing_shape


class Motion(eqx.Module):
    """An affine map for each part of a scene, which the kernels apply as they draw.

    So `jax.vmap` over `world_from_part` shares the scene, where `transform` would copy it.

    Attributes:
        world_from_part: Each takes a mean `x` to `L·x + t` and a covariance `Σ` to `LΣLᵀ`. `L` may
            be any matrix, and the bottom row is ignored.
        parts: The index of each Gaussian's matrix. One that is out of range, such as −1, leaves the
            Gaussian where it is. With None, Gaussian `i` has matrix `i`.
    """

    world_from_part: Float[Array, "*batch P 4 4"]
    parts: Int[Array, "*batch N"] | None

    def __init__(
        self,
        world_from_part: Float[ArrayLike, "*batch P 4 4"],
        parts: Int[ArrayLike, "*batch N"] | list[int] | None = None,
    ) -> None:
        self.world_from_part = as_leaf(world_from_part)
        self.parts = _indices(np.asarray(parts) if isinstance(parts, list | tuple) else parts)
        check_trailing_shape("world_from_part", self.world_from_part, ("P", 4, 4))


def _indices(parts: Any) -> Any:
    """As int32. A cast alone could wrap a huge number into range."""
    if not isinstance(parts, np.ndarray | jax.Array):
        return parts
    if parts.dtype != np.int32 and (parts.dtype.kind in "iu" or not parts.size):
        where = np.where if isinstance(parts, np.ndarray) else jnp.where
        narrow = parts.astype(np.int32)
        parts = where((narrow.astype(parts.dtype) == parts) & (narrow >= 0), narrow, -1)
    return jnp.asarray(parts)
