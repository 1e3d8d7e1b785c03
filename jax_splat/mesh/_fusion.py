"""Fuses depth maps into a truncated signed distance (Curless and Levoy), and colours its surface.

A distance is to the tangent plane of a pixel's point, not along its ray. So it is right between
pixels, and at the grazing angles at which a floor is seen.
"""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int

from jax_splat._base.vectors import Points, carried, dot
from jax_splat._geometry.unprojection import depths_of
from jax_splat.mesh._grid import BLOCK, Grid, Keys, cells_of, cube
from jax_splat.mesh._views import Maps, Picture

_TRUNCATION = 4.0  # In voxels.
# A plane holds this many truncations from its pixel's point.
_PLANE_REACH = 3
_BLOCKS_PER_CALL = 512
# Against a surface that is seen head-on.
_CLEAR_WEIGHT = 0.5


def fuse(
    pictures: Iterable[Picture], grid: Grid, keys: Keys, max_depth: float
) -> Float32[np.ndarray, "B 8 8 8"]:
    """Each voxel's distance, which is positive outside, or NaN if no view saw it."""
    padded = np.pad(keys, (0, -len(keys) % _BLOCKS_PER_CALL), mode="edge")
    parts = jax.device_put(list(cells_of(padded.reshape(-1, _BLOCKS_PER_CALL)).astype(np.int32)))
    sums = [jnp.zeros((2, _BLOCKS_PER_CALL, BLOCK**3), jnp.float32) for _ in parts]
    for picture in pictures:
        seen = picture, _planes(picture.maps, grid, max_depth), grid
        sums = [_add_distances(own, part, *seen) for own, part in zip(sums, parts, strict=True)]
    with np.errstate(invalid="ignore"):
        distances = np.concatenate([np.divide(*np.asarray(sums.pop(0))) for _ in parts])
    return distances[: len(keys)].reshape(-1, BLOCK, BLOCK, BLOCK)


def paint(
    pictures: Iterable[Picture], grid: Grid, positions: Points, max_depth: float
) -> Float32[np.ndarray, "V 3"]:
    sums = jnp.zeros((len(positions), 4), jnp.float32)
    for picture in pictures:
        sums = _add_colors(sums, positions, picture, _planes(picture.maps, grid, max_depth), grid)
    colors, weights = np.split(np.asarray(sums), [3], axis=1)
    return np.divide(colors, weights, out=np.full_like(colors, 0.5), where=weights > 0).clip(0, 1)


@jax.jit
def _planes(maps: Maps, grid: Grid, max_depth: float) -> Float[Array, "H W 8"]:
    """Each pixel's point and normal in the grid, its cosine to the ray, and its clear depth."""
    points = jnp.where((maps.depth <= max_depth)[..., None], maps.points, jnp.nan)
    points, rays = jax.jvp(grid.from_world, (points,), (maps.rays,))
    rays = _unit(rays)
    normals = _unit(jnp.cross(_step(points, 0), _step(points, 1)))
    normals = jnp.where(jnp.isfinite(normals), normals, -rays)
    cosines = -dot(normals, rays)[..., None]
    # An outline may cover part of the pixel beside it, and clearing that would shrink every object.
    clear = jax.lax.reduce_window(maps.depth, jnp.inf, jax.lax.min, (3, 3), (1, 1), "SAME")
    return jnp.dstack([points, normals * jnp.sign(cosines), jnp.abs(cosines), clear])


def _step(points: Points, axis: int) -> Points:
    """To the nearer neighbour, since at an edge the other lies on another surface."""
    steps = jnp.diff(points, axis=axis, prepend=jnp.nan, append=jnp.nan)
    before, after = (jax.lax.slice_in_dim(steps, *ends, axis=axis) for ends in ((0, -1), (1, None)))
    lengths = [jnp.nan_to_num(dot(x, x), nan=jnp.inf) for x in (before, after)]
    return jnp.where((lengths[0] < lengths[1])[..., None], before, after)


def _unit(vectors: Points) -> Points:
    vectors /= jnp.abs(vectors).max(axis=-1, keepdims=True)  # Or the squares may overflow.
    return vectors / jnp.sqrt(dot(vectors, vectors))[..., None]


def _pixels(picture: Picture, points: Points) -> tuple[Int[Array, "..."], Int[Array, "..."]]:
    """The row and the column on which each lands, or ones past the end."""
    camera = picture.camera
    pixels = camera.project(points)
    pixels = jnp.where(pixels >= 0, pixels, max(camera.height, camera.width)).astype(jnp.int32)
    return pixels[..., 1], pixels[..., 0]


@functools.partial(jax.jit, donate_argnums=0)
def _add_distances(
    sums: Float[Array, "2 B 512"],
    blocks: Int[Array, "B 3"],
    picture: Picture,
    planes: Float[Array, "H W 8"],
    grid: Grid,
) -> Float[Array, "2 B 512"]:
    """The sums are of weighted distances, and of weights."""
    positions = jnp.float32(BLOCK * blocks[:, None] + cube(BLOCK).reshape(-1, 3))
    points, pose = grid.to_world(positions), picture.camera.camera_from_world
    plane = planes.at[_pixels(picture, points)].get(mode="fill")
    offsets, normals = positions - plane[..., :3], plane[..., 3:6]
    distances = dot(offsets, normals) / _TRUNCATION
    is_near = dot(offsets, offsets) < (_PLANE_REACH * _TRUNCATION) ** 2
    depths = depths_of(carried(pose, points), picture.camera, picture.options)
    is_clear = (picture.options.near < depths) & (depths < plane[..., 7])
    # What lies behind a surface is only guessed to be solid, and less so the further behind.
    weights = plane[..., 6] * jnp.clip(1 + distances, 0, 1)
    weights = jnp.where(is_near, weights, _CLEAR_WEIGHT * is_clear)
    distances = jnp.where(is_near, jnp.minimum(distances, 1), 1)
    return sums + jnp.stack([weights * distances, weights])


@functools.partial(jax.jit, donate_argnums=0)
def _add_colors(
    sums: Float[Array, "V 4"],
    positions: Points,
    picture: Picture,
    planes: Float[Array, "H W 8"],
    grid: Grid,
) -> Float[Array, "V 4"]:
    pixels = _pixels(picture, grid.to_world(positions))
    plane, colors = (x.at[pixels].get(mode="fill") for x in (planes, picture.maps.colors))
    # A view from which the vertex is hidden counts for next to nothing, unless there is no other.
    offsets = positions - plane[:, :3]
    misses = dot(offsets, offsets) / _TRUNCATION**2
    weights = (plane[:, 6] / (1 + misses) ** 3)[:, None]
    return sums + jnp.nan_to_num(jnp.hstack([weights * colors, weights]))
