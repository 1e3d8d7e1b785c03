"""Scores a scene against photos."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float32

from jax_splat import Gaussians, shard
from jax_splat.io import Capture, View
from jax_splat.train._data.photos import load_targets
from jax_splat.train._data.split import split_views
from jax_splat.train._drawing import draw
from jax_splat.train._losses import psnr
from jax_splat.train._recipe import Recipe
from jax_splat.train._ssim import ssim
from jax_splat.train._state import automatic
from jax_splat.train._target import Target, composited


@dataclasses.dataclass(frozen=True)
class Score:
    """One view. The image is clipped to [0, 1], and the photo composited over the background."""

    view: View
    psnr: float
    ssim: float
    image: Float32[np.ndarray, "H W 3"]
    photo: Float32[np.ndarray, "H W 3"]


def evaluate(
    scene: Gaussians,
    capture: Capture,
    recipe: Recipe = Recipe(),  # noqa: B008  It is frozen.
    *,
    views: Sequence[View] | None = None,
    mesh: Mesh | None = None,
) -> Iterator[Score]:
    """Draws `views` with the recipe's background and options, and scores their unmasked pixels.

    By default those are the held-out views, or all if none is. A view that is wholly masked has no
    score. The scene must be in the capture's frame.
    """
    recipe, mesh = recipe.for_capture(capture), automatic(mesh)
    if views is None:
        views = split_views(capture, recipe.test_every)[1] or capture.views
    if not views:
        return
    scene = jax.device_put(scene) if mesh is None else shard(scene, mesh)
    targets = load_targets(views, ([index] for index in range(len(views))), mesh=mesh)
    for view, target in zip(views, targets, strict=True):
        has_pixels, *scores, image, photo = jax.device_get(_score(scene, target, recipe, mesh))
        crop = np.s_[: view.camera.height, : view.camera.width]
        if has_pixels:
            yield Score(view, float(scores[0]), float(scores[1]), image[crop], photo[crop])


@functools.partial(jax.jit, static_argnums=(2, 3))
def _score(scene: Gaussians, targets: Target, recipe: Recipe, mesh: Mesh | None) -> Any:
    backgrounds = jnp.array([recipe.background], jnp.float32)
    image = jnp.clip(draw(scene, targets.camera, backgrounds, None, recipe, mesh).image[0], 0, 1)
    target = jax.tree.map(lambda leaf: leaf[0], composited(targets, backgrounds))
    scores = (measure(image, target.photo, target.mask) for measure in (psnr, ssim))
    results = jnp.any(target.mask), *scores, image, target.photo
    if mesh is None:
        return results
    return jax.lax.with_sharding_constraint(results, jax.NamedSharding(mesh, jax.P()))
