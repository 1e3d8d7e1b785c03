"""What training takes from depth maps: targets, starting points, and a check of what they hold."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Float32

from jax_splat import Options
from jax_splat._base.arguments import argument
from jax_splat._geometry.extent import poses_of
from jax_splat._geometry.unprojection import depths_of, points_at
from jax_splat.io import Capture, View
from jax_splat.train._data.split import split_views
from jax_splat.train._recipe import Recipe

_MAX_THREADS = 16
_MAX_SOURCES = 200  # The views that give starting points.
_CHECKED_VIEWS = 5
# Of the points in each cell of such a grid over a picture, the nearest is taken to be visible.
_CELLS, _FEWEST_CELLS = 8, 10
_MOST_RATIO = 1.5

_points_at = jax.jit(points_at)


def depth_as_drawn(view: View, options: Options) -> Float32[np.ndarray, "H W"] | None:
    """One wide fisheye makes depth radial for all views, though their maps hold camera z."""
    depth = view.depth()
    if depth is None or not options.radial or Capture([view]).needs_radial:
        return depth
    return np.nan_to_num(np.linalg.norm(_points_at(depth, view.camera, Options()), axis=-1))


def points_of_maps(
    views: Sequence[View], count: int, options: Options, random: np.random.Generator
) -> tuple[Float[np.ndarray, "P 3"], Float[np.ndarray, "P 3"]]:
    """Up to about `count` points of random pixels, in the world, and their colours."""
    views = _spread(views, _MAX_SOURCES)

    def sampled(view: View, random: np.random.Generator) -> np.ndarray:
        image, depth = view.image(), _unmasked_depth(view, options)
        points = np.asarray(_points_at(depth, view.camera, options))
        colors = image / np.float32(255) if image.dtype == np.uint8 else image
        is_opaque = colors[..., 3] > 0.5 if image.shape[2] == 4 else True
        known = np.flatnonzero((depth > 0) & np.isfinite(points[..., 2]) & is_opaque)
        chosen = random.choice(known, min(len(known), -(-count // len(views))), replace=False)
        pose, where = poses_of([view.camera])[0], np.unravel_index(chosen, depth.shape)
        rgb = colors[where][:, :3] if image.shape[2] in (3, 4) else np.full((len(chosen), 3), 0.5)
        return np.hstack([points[where] @ pose[:3, :3].T + pose[:3, 3], rgb])

    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        rows = np.vstack([np.zeros((0, 6)), *pool.map(sampled, views, random.spawn(len(views)))])
    return rows[:, :3], rows[:, 3:]


def check_depth_maps(capture: Capture, recipe: Recipe) -> None:
    """Refuses maps that cannot be trained on, and warns of those that its points contradict."""
    if (kind := recipe.depth_maps) is None:
        return
    views = _spread(split_views(capture, recipe.test_every)[0], _CHECKED_VIEWS)
    if not views:
        raise ValueError(
            "no training photo has a depth map: name each in its frame's depth_file_path, or put "
            "it in a folder named depths, as a 16-bit PNG or a .npy with its photo's name."
        )
    options = recipe.render_options
    maps = [_unmasked_depth(view, options) for view in views]
    known = np.concatenate([depth[depth > 0] for depth in maps])
    if kind == "metric" and len(known) and (median := np.median(known)) < options.near:
        raise ValueError(
            f"the median of the depth maps is {median:.3g}, nearer than the near plane at "
            f"{options.near:.3g}: pass {argument('depth_unit')}, which is what 1 in a map is in "
            "the units of the poses."
        )
    pairs = [_pairs(*each, capture, options) for each in zip(views, maps, strict=True)]
    if not (pairs := [pair for pair in pairs if pair.shape[1] >= _FEWEST_CELLS]):
        return
    if doubt := _doubt(pairs, kind):
        warnings.warn(doubt, stacklevel=3)


def _doubt(pairs: list[Float[np.ndarray, "2 P"]], kind: str) -> str | None:
    """By how the maps compare with the depths of the points."""
    trend = np.mean([np.prod(np.sign(p - np.median(p, axis=1)[:, None]), 0).mean() for p in pairs])
    if trend * (-1 if kind == "disparity" else 1) < -0.25:
        how, other = ("rise", "relative") if kind == "disparity" else ("fall", "disparity")
        return (
            f"the depth maps {how} with the distance of the capture's points: train on them as "
            f'"{other}", not "{kind}".'
        )
    ratio = np.median(np.divide(*np.hstack(pairs)))
    if kind == "metric" and not 1 / _MOST_RATIO < ratio < _MOST_RATIO:
        return (
            f"the depth maps are about {ratio:.3g} times as deep as the capture's points: correct "
            f'their unit with {argument("depth_unit")}, or train on them as "relative".'
        )
    return None


def _pairs(
    view: View, depth: Float32[np.ndarray, "H W"], capture: Capture, options: Options
) -> Float[np.ndarray, "2 P"]:
    """The map's depths above those of the points that the view probably sees there."""
    camera, pose = view.camera, np.asarray(view.camera.camera_from_world)
    pixels = np.asarray(camera.project(capture.points))[:, ::-1]
    points = jnp.asarray(capture.points @ pose[:3, :3].T + pose[:3, 3])
    own = np.asarray(depths_of(points, camera, options))
    seen = np.flatnonzero(np.all((pixels >= 0) & (pixels < depth.shape), axis=1) & (own > 0))
    seen = seen[np.argsort(own[seen])]
    seen = seen[depth[*pixels[seen].astype(int).T] > 0]
    cells = (pixels[seen] * _CELLS // depth.shape) @ (_CELLS, 1)
    seen = seen[np.unique(cells, return_index=True)[1]]
    return np.stack([depth[*pixels[seen].astype(int).T], own[seen]])


def _unmasked_depth(view: View, options: Options) -> Float32[np.ndarray, "H W"]:
    depth, mask = depth_as_drawn(view, options), view.mask()
    assert depth is not None
    return depth if mask is None else depth * mask


def _spread(views: Sequence[View], most: int) -> list[View]:
    """Some of those with a depth map, from all through the capture."""
    views = [view for view in views if view.has_depth]
    return views[:: -(-len(views) // most) or 1]
