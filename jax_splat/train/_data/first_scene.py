"""The scene that a run starts from."""

import itertools
import warnings
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from jax_splat import Gaussians, Harmonics
from jax_splat._base.constants import FIRST_HARMONIC
from jax_splat._geometry.extent import outliers, poses_of
from jax_splat.io import Capture, View
from jax_splat.train._data.backdrop import backdrop, is_opaque
from jax_splat.train._data.depths import points_of_maps
from jax_splat.train._data.rays import points_on_rays
from jax_splat.train._data.split import split_views
from jax_splat.train._recipe import Recipe, required_extent

_NEIGHBOURS = 3
_FEWEST_POINTS = 20
_OPACITY = 0.3
_SCALE = 0.7  # As a share of the distance to the neighbours.
_LEAST_SCALE, _LARGEST_SCALE = 1e-5, 0.1  # In extents. Points may coincide, or stand alone.
_LARGEST_FAR_SCALE = 0.05  # As a share of the backdrop's distance.
_MOST_BACKDROP = 0.2  # As a share of the budget.
_MAX_ADDED_POINTS, _MAX_SPARSE_POINTS = 100_000, 2000
_RANDOM_DEPTHS = (0.5, 1.5)  # As shares of the distance to what the cameras face.


def first_scene(capture: Capture, recipe: Recipe, *, seed: int = 0) -> Gaussians:
    """A small round Gaussian at each of the capture's points, and at random ones if it has too few.

    If the recipe trains on metric depth maps, points of theirs join those, as does its backdrop.
    Points past the recipe's budget are left out at random. For photos that are not RGB or RGBA, the
    colours are plain and grey, with as many channels.
    """
    random = np.random.default_rng(seed)
    recipe = recipe.for_capture(capture)
    extent = required_extent(recipe)
    points, colors = capture.points, capture.point_colors
    count = min(-(-recipe.max_gaussians // 2), _MAX_ADDED_POINTS)
    if recipe.depth_maps == "metric":
        added, own = points_of_maps(_sources(capture, recipe), count, recipe.options, random)
        points, colors = np.vstack([points, added]), np.vstack([colors, own])
    if len(points) < min(_FEWEST_POINTS, recipe.max_gaussians):
        if len(points):
            warnings.warn(
                f"the capture has only {len(points)} point(s), so random ones join them.",
                stacklevel=2,
            )
        views = _sources(capture, recipe)
        # Many small Gaussians would fit each photo at the wrong depth. Alpha clears such ones away.
        if recipe.sparse_start and is_opaque(views[0].image()):
            count = min(count, _MAX_SPARSE_POINTS)
        added = _points_in_view(views, count, recipe, random)
        points, colors = np.vstack([points, added]), np.vstack([colors, np.full((count, 3), 0.5)])
    far = far_colors = np.zeros((0, 3))
    if count := min(recipe.backdrop, int(_MOST_BACKDROP * recipe.max_gaussians)):
        far, far_colors = backdrop(_sources(capture, recipe), points, count, recipe.options, random)
    if len(points) > (room := recipe.max_gaussians - len(far)):
        kept = np.sort(random.choice(len(points), room, replace=False))
        points, colors = points[kept], colors[kept]

    largest = np.full(len(points), _LARGEST_SCALE * extent)
    if len(far):
        distances = np.linalg.norm(far - np.median(points, axis=0), axis=1)
        largest = np.append(largest, _LARGEST_FAR_SCALE * distances)
        points, colors = np.vstack([points, far]), np.vstack([colors, far_colors])
    count = len(points)
    scales = np.clip(_SCALE * _spacing(points), _LEAST_SCALE * extent, largest)[:, None]
    *geometry, base, rest = (
        np.asarray(field, np.float32)
        for field in (
            points,
            np.log(scales).repeat(3, axis=1),
            random.normal(size=(count, 4)) / 2,
            np.full(count, np.log(_OPACITY / (1 - _OPACITY))),
            (colors - 0.5) / np.float64(FIRST_HARMONIC),
            np.zeros((count, 0, 3)),
        )
    )
    means, log_scales, quats, logits = geometry
    channels = next((view.image().shape[2] for view in capture.views if view.is_in_memory), 3)
    own = Harmonics(base, rest) if channels in (3, 4) else np.full((count, channels), 0.5, "f4")
    return Gaussians(means, log_scales, quats, logits, own)


def _sources(capture: Capture, recipe: Recipe) -> list[View]:
    """The training views, less outliers."""
    views = split_views(capture, recipe.test_every)[0]
    is_outlier = outliers([view.camera for view in views], capture.points)
    return list(itertools.compress(views, ~is_outlier))


def _spacing(points: Float[np.ndarray, "P 3"]) -> Float[np.ndarray, " P"]:
    """The root mean square of each point's distances to its nearest neighbours."""
    # A k-d tree cannot divide points that coincide, and would compare every pair of them. So it
    # gets only as many copies of a point as can be neighbours. The other copies' spacing is 0.
    order = np.lexsort(points.T)
    ordered, copies = points[order], _NEIGHBOURS + 1
    is_kept = np.ones(len(points), bool)
    is_kept[order[copies:]] = (ordered[copies:] != ordered[:-copies]).any(axis=1)
    kept, spacing = points[is_kept], np.zeros(len(points))
    distances = np.asarray(KDTree(kept).query(kept, copies, workers=-1)[0])[:, 1:]
    spacing[is_kept] = np.sqrt(np.mean(distances**2, axis=1))
    return spacing


def _points_in_view(
    views: Sequence[View], count: int, recipe: Recipe, random: np.random.Generator
) -> Float[np.ndarray, "P 3"]:
    """On the rays of random pixels, about as far away as what the cameras face."""
    chosen, shares = random.integers(len(views), size=count), random.random((count, 2))
    depths = _subject_depths(poses_of([view.camera for view in views]), required_extent(recipe))
    depths = depths[chosen] * random.uniform(*_RANDOM_DEPTHS, count)
    return points_on_rays(views, chosen, shares, depths, recipe.options)


def _subject_depths(poses: Float[np.ndarray, "V 4 4"], extent: float) -> Float[np.ndarray, " V"]:
    """How far ahead of each camera the optical axes meet. A guess, where they do not."""
    positions, axes = poses[:, :3, 3], poses[:, :3, 2]
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    nearest = np.linalg.lstsq(across.sum(axis=0), np.einsum("vij,vj->i", across, positions))[0]
    depths = np.sum((nearest - positions) * axes, axis=1)
    return np.where((depths > extent / 10) & (depths < 100 * extent), depths, 2 * extent)
