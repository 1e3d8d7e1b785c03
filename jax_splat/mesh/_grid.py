"""Voxels for an unbounded scene: cubes around its middle, which grow with distance beyond that.

This is Mip-NeRF 360's contraction, as 2DGS uses it for meshes. Only some blocks of voxels exist.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Int64

from jax_splat._base.vectors import Points, dot

BLOCK = 8  # Voxels along a block's side.
# Beyond this many voxels in the radius, float32 places points coarsely and keys overflow.
MAX_RADIUS = 2**17
_KEY_SHAPE = (2**20,) * 3

Keys = Int64[np.ndarray, "*blocks"]


class Grid(NamedTuple):
    """Within `radius` of `center`, voxels are cubes of side `voxel_size`.

    A position in the grid counts in voxels from the centre.
    """

    center: Float[np.ndarray, "3"]
    radius: float
    voxel_size: float

    def from_world(self, points: Points) -> Points:
        offsets = points - self.center
        beyond = _length_or_one(offsets / self.radius)
        return offsets * ((2 - 1 / beyond) / beyond / self.voxel_size)

    def to_world(self, positions: Points) -> Points:
        """NaN beyond the sphere that stands for infinity."""
        offsets = positions * self.voxel_size
        beyond = _length_or_one(offsets / self.radius)
        return offsets / jnp.where(beyond < 2, beyond * (2 - beyond), jnp.nan) + self.center


def _length_or_one(vectors: Points) -> Float[Array, "*points 1"]:
    return jnp.sqrt(jnp.maximum(dot(vectors, vectors), 1))[..., None]


def keys_of(cells: Int[np.ndarray, "*blocks 3"]) -> Keys:
    """One integer for each cell, by which sets of them are sorted and searched."""
    indices = tuple(np.moveaxis(cells + _KEY_SHAPE[0] // 2, -1, 0))
    return np.asarray(np.ravel_multi_index(indices, _KEY_SHAPE))


def cells_of(keys: Keys) -> Int[np.ndarray, "*blocks 3"]:
    return np.stack(np.unravel_index(keys, _KEY_SHAPE), axis=-1) - _KEY_SHAPE[0] // 2


def cube(side: int) -> Int[np.ndarray, "side side side 3"]:
    """The coordinates of each cell of a cube."""
    return np.moveaxis(np.indices((side,) * 3), 0, -1)
