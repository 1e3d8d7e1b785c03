"""An order of the slots in which neighbours in space are mostly neighbours in memory."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from jax_splat import Gaussians
from jax_splat.train._slots import is_used

_BITS = 10  # For each axis.


def morton_order(scene: Gaussians, extent: float) -> Int[Array, " N"]:
    """The used slots along a Z-order curve, and then the free ones."""
    used = is_used(scene)
    places = (scene.means - jnp.mean(scene.means, axis=0, where=used[:, None])) / extent
    # All of space is drawn into a cube, with the most room for what is near.
    places /= 1 + jnp.max(jnp.abs(places), axis=1, keepdims=True)
    cells = jnp.clip(jnp.int32((places + 1) * 2 ** (_BITS - 1)), 0, 2**_BITS - 1)
    spread = sum((cells >> bit & 1) << 3 * bit for bit in range(_BITS))
    codes = jnp.sum(spread << jnp.arange(3, dtype=jnp.int32), axis=1)
    return jnp.argsort(jnp.where(used, codes, 2 ** (3 * _BITS)))
