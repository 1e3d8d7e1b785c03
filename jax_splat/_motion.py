"""Parts of a scene that move."""

import equinox as eqx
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
        if isinstance(parts, list | tuple | np.ndarray):
            parts = np.asarray(parts)
            if parts.dtype.kind in "iu":  # A cast alone could wrap a huge number into range.
                parts = np.where(parts > np.iinfo(np.int32).max, -1, parts.astype(np.int64))
                parts = parts.clip(-1).astype(np.int32)
        self.parts = as_leaf(parts)
        check_trailing_shape("world_from_part", self.world_from_part, ("P", 4, 4))
