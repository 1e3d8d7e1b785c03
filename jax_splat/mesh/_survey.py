"""Chooses the grid from what the views see, and finds the blocks that surfaces pass through."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from rich.progress import Progress

from jax_splat._base.arguments import argument
from jax_splat._geometry.extent import poses_of
from jax_splat.mesh._grid import BLOCK, MAX_RADIUS, Grid, Keys, cells_of, cube, keys_of
from jax_splat.mesh._views import Maps, Picture, Views

# At 8 bytes a voxel, these are 256 MB and 1 GB.
USUAL_BLOCKS, MOST_BLOCKS = 2**16, 2**18

_SURVEYED_VIEWS, _SAMPLES_PER_VIEW = 32, 4096
_MAX_DEPTH_IN_MEDIANS = 5
# Finer voxels would leave blocks between the pixels' points.
_MOST_VOXELS_PER_PIXEL = 3
_COARSER = 1.25
# Blocks reach this many voxels or more past each point, so that the surface has both its sides.
_MARGIN = 2


def survey(
    views: Views, voxel_size: float | None, max_depth: float | None, bar: Progress
) -> tuple[Grid, Keys, float]:
    """The grid, its blocks in rising order, and the depth beyond which surfaces are left out."""
    some = views.some(_SURVEYED_VIEWS)
    samples = _samples(some, bar)
    if not len(samples) and len(some.cameras) < len(views.cameras):
        samples = _samples(views, bar)
    if not len(samples):
        raise ValueError(
            "no view sees a surface, where the scene is more than half opaque: pass a trained "
            "scene, and cameras in its own frame."
        )
    if max_depth is None:
        max_depth = _MAX_DEPTH_IN_MEDIANS * float(np.median(samples[:, 3]))
    elif max_depth < (nearest := samples[:, 3].min()):
        raise ValueError(
            f"{argument('max_depth')} is {max_depth:g}, but surfaces begin at a depth of about "
            f"{nearest:.3g}: pass more, or leave it out."
        )
    points, _, footprints = np.split(samples[samples[:, 3] <= max_depth], [3, 4], axis=1)
    center, footprint = np.median(points, axis=0), float(np.median(footprints))
    # Among the cameras, all is seen about equally well. Outside them, pixels grow.
    eyes = poses_of(views.cameras)[:, :3, 3]
    reach, bulk = (np.linalg.norm(x - center, axis=1) for x in (eyes, points))
    radius = float(max(np.quantile(reach, 0.9), np.median(bulk)))
    finest = max(footprint / _MOST_VOXELS_PER_PIXEL, radius / MAX_RADIUS)
    if voxel_size is None:
        grid = Grid(center, radius, max(footprint, finest))
        while (keys := _blocks(views, grid, max_depth, USUAL_BLOCKS, bar)) is None:
            grid = grid._replace(voxel_size=_COARSER * grid.voxel_size)
        return grid, keys, max_depth
    if voxel_size < finest:
        raise ValueError(
            f"{argument('voxel_size')} is {voxel_size:g}, finer than the views show: pass "
            f"{1.01 * finest:.3g} or more, or leave it out."
        )
    grid = Grid(center, radius, voxel_size)
    if (keys := _blocks(views, grid, max_depth, MOST_BLOCKS, bar)) is None:
        raise ValueError(
            f"{argument('voxel_size')} is {voxel_size:g}, which takes more than the limit of "
            f"{MOST_BLOCKS * BLOCK**3:,} voxels: pass a larger one or none, or a "
            f"{argument('max_depth')} under {max_depth:.3g}."
        )
    return grid, keys, max_depth


def _samples(views: Views, bar: Progress) -> Float[np.ndarray, "S 5"]:
    """Of pixels that see a surface: the point, its depth, and the pixel's width there."""
    random, samples = np.random.default_rng(0), []
    for picture in views.drawn(bar, "Surveying"):
        pixels = np.asarray(_measured(picture))
        pixels = pixels[np.isfinite(pixels).all(axis=-1)]
        samples.append(random.choice(pixels, min(len(pixels), _SAMPLES_PER_VIEW), replace=False))
    return np.concatenate(samples)


@jax.jit
def _measured(picture: Picture) -> Float[Array, "H W 5"]:
    maps, widths = picture.maps, 1 / jnp.mean(picture.camera.focal)
    if picture.camera.model != "orthographic":
        widths *= maps.depth
    return jnp.dstack([maps.points, maps.depth, jnp.full_like(maps.depth, widths)])


def _blocks(views: Views, grid: Grid, max_depth: float, limit: int, bar: Progress) -> Keys | None:
    """None as soon as there are more than `limit`."""
    keys = np.zeros(0, np.int64)
    with contextlib.closing(views.drawn(bar, "Finding surfaces")) as pictures:
        for picture in pictures:
            cells, is_near = map(np.asarray, _cells(picture.maps, grid, max_depth))
            cells = cells_of(np.unique(keys_of(cells[is_near])))
            beside = cells[:, None] + 2 * cube(2).reshape(-1, 3) - 1
            keys = np.union1d(keys, keys_of(beside // (BLOCK // _MARGIN)))
            if len(keys) > limit:
                return None
    return keys


@jax.jit
def _cells(maps: Maps, grid: Grid, max_depth: float) -> tuple[Int[Array, "H W 3"], Array]:
    """Each pixel's cell, of the margin's size, and whether it counts."""
    positions = grid.from_world(maps.points)
    is_near = (maps.depth <= max_depth) & jnp.isfinite(positions).all(axis=-1)
    return jnp.floor(positions / _MARGIN).astype(jnp.int32), is_near
