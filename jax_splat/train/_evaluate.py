"""Scores a scene against photos."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float32

from jax_splat import Camera, Gaussians, Rendering, shard, stack
from jax_splat.io import Capture, View
from jax_splat.train._align import Alignment, aligned
from jax_splat.train._appearance import check_appearance
from jax_splat.train._data.depths import depth_as_drawn
from jax_splat.train._data.photos import load_targets
from jax_splat.train._data.split import scored_views, split_views
from jax_splat.train._drawing import after_render, draw
from jax_splat.train._geometry_losses import depth_loss
from jax_splat.train._losses import color_corrected, psnr
from jax_splat.train._model import Model, packed, padded_rows, unpacked, with_rows
from jax_splat.train._recipe import Recipe
from jax_splat.train._slots import channels_of
from jax_splat.train._ssim import check_pictures, ssim
from jax_splat.train._state import automatic
from jax_splat.train._target import Target, composited


@dataclasses.dataclass(frozen=True)
class Score:
    """One view. The image is clipped to [0, 1], and the photo composited over the background.

    Attributes:
        corrected_psnr, corrected_ssim: After the affine map of the image's colours that best fits
            the photo, which forgives a difference in exposure or white balance.
        alignment: Its camera drew the image, if the view was aligned.
        depth_error: `depth_loss` against the view's depth map, which counts as metric unless the
            recipe says otherwise. None if it has no map, or no known pixel.
    """

    view: View
    psnr: float
    ssim: float
    image: Float32[np.ndarray, "H W C"]
    photo: Float32[np.ndarray, "H W C"]
    corrected_psnr: float | None = None
    corrected_ssim: float | None = None
    alignment: Alignment | None = None
    depth_error: float | None = None


def evaluate(
    scene: Gaussians,
    capture: Capture,
    recipe: Recipe = Recipe(),  # noqa: B008  It is frozen.
    *,
    views: Sequence[View] | None = None,
    mesh: Mesh | None = None,
    model: Model | None = None,
    align: bool = False,
) -> Iterator[Score]:
    """Draws `views` with the recipe's background and options, and scores their unmasked pixels.

    By default those are the held-out views, or all if none is, less the capture's outliers. A view
    that is wholly masked has no score. The scene must be in the capture's frame. Channels past the
    photo's are not scored.

    Args:
        model: As it was trained with the scene. It gets an `index` only for training views.
        align: First moves each camera to where it best sees its photo, as `align` does. With a
            mesh, every device needs room for the whole scene.
    """
    recipe, mesh = recipe.for_capture(capture), automatic(mesh)
    recipe = dataclasses.replace(recipe, surface=False)  # No score needs its outputs.
    if views is None:
        views = scored_views(capture, recipe.test_every)[0]
    if not views:
        return
    pairs = "pass state.scene and state.parameters.model, or compact_scene() and compact_model()"
    arrays = with_rows(packed(model), scene.count, pairs)
    training = split_views(capture, recipe.test_every)[0] if model is not None else []
    indices = {view: np.array([index], np.int32) for index, view in enumerate(training)}
    if not indices.keys().isdisjoint(views):
        check_appearance(model, len(training))
    scene, arrays = (
        jax.device_put((scene, arrays)) if mesh is None else (shard(scene, mesh), arrays)
    )
    steps = ([index] for index in range(len(views)))
    targets = load_targets(
        views, steps, mesh=mesh, channels=channels_of(scene), options=recipe.options
    )
    if has_depth := any(view.has_depth for view in views):
        recipe = dataclasses.replace(recipe, depth=recipe.depth or "surface")
    for view, target in zip(views, targets, strict=True):
        target = dataclasses.replace(target, index=indices.get(view))
        if has_depth and target.depth is None:
            target = dataclasses.replace(target, depth=_depth_map(view, target.camera, recipe))
        found = None
        if align:
            target, found = _align(scene, arrays, target, recipe, mesh)
        found, (has_pixels, scores, error, image, photo) = jax.device_get(
            (found, _score(scene, arrays, target, recipe, mesh))
        )
        if found is not None:  # The target's camera is padded.
            pose = found.camera.camera_from_world
            camera = dataclasses.replace(view.camera, camera_from_world=pose)
            found = dataclasses.replace(found, camera=camera)
        crop = np.s_[: view.camera.height, : view.camera.width]
        if has_pixels:
            raw, corrected = scores.tolist()
            score = Score(view, raw[0], raw[1], image[crop], photo[crop], *corrected)
            error = None if math.isnan(error) else float(error)
            yield dataclasses.replace(score, alignment=found, depth_error=error)


def _depth_map(view: View, padded: Camera, recipe: Recipe) -> Float32[np.ndarray, "1 H W"]:
    """A map that cannot be read must not cost a run its other scores."""
    result = np.zeros((1, padded.height, padded.width), np.float32)
    try:
        if (depth := depth_as_drawn(view, recipe.options)) is not None:
            result[0, : view.camera.height, : view.camera.width] = depth
    except (ValueError, OSError) as error:
        warnings.warn(f"{view.name} gets no depth error, since {error}", stacklevel=3)
    return result


def _drawn(
    scene: Gaussians, arrays: Any, targets: Target, recipe: Recipe, mesh: Mesh | None
) -> tuple[Rendering, Target]:
    """Of a batch of one view, without that axis. The image has the photo's channels and range."""
    backgrounds = jnp.array([recipe.background], jnp.float32)
    model = unpacked(padded_rows(arrays, scene.count))
    targets = composited(targets, backgrounds, channels_of(scene))
    renderings, targets = draw(scene, model, targets, None, recipe, mesh)
    renderings = after_render(model, renderings, targets)
    rendering, target = jax.tree.map(lambda leaf: leaf[0], (renderings, targets))
    image = jnp.clip(rendering.image[..., : target.photo.shape[-1]], 0, 1)
    check_pictures(image, target.photo, target.mask)
    return dataclasses.replace(rendering, image=image), target


@functools.partial(jax.jit, static_argnums=(3, 4))
def _align(
    scene: Gaussians, arrays: Any, targets: Target, recipe: Recipe, mesh: Mesh | None
) -> tuple[Target, Alignment]:
    def search(scene: Gaussians, arrays: Any, targets: Target) -> tuple[Target, Alignment]:
        def seen_by(camera: Camera) -> Target:
            return dataclasses.replace(targets, camera=stack([camera]))

        def compared(camera: Camera) -> tuple[Array, Any]:
            rendering, target = _drawn(scene, arrays, seen_by(camera), recipe, None)
            return rendering.image - target.photo, target.mask

        found = aligned(compared, targets.camera[0])
        return seen_by(found.camera), found

    if mesh is not None:
        # `render_sharded` has no forward mode, so each device searches with the whole scene.
        search = jax.shard_map(
            search, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False
        )
    return search(scene, arrays, targets)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _score(
    scene: Gaussians, arrays: Any, targets: Target, recipe: Recipe, mesh: Mesh | None
) -> Any:
    rendering, target = _drawn(scene, arrays, targets, recipe, mesh)
    image, photo, mask, error = rendering.image, target.photo, target.mask, jnp.nan
    if target.depth is not None and rendering.depth is not None:
        error = depth_loss(rendering, target, kind=recipe.depth_maps or "metric")
        error = jnp.where(jnp.any(target.depth > 0, where=mask), error, jnp.nan)
    # A loop, so that the measures compile once.
    scores = jax.lax.map(
        lambda picture: jnp.stack([measure(picture, photo, mask) for measure in (psnr, ssim)]),
        jnp.stack([image, color_corrected(image, photo, mask)]),
    )
    results = mask is None or jnp.any(mask), scores, error, image, photo
    if mesh is None:
        return results
    return jax.lax.with_sharding_constraint(results, jax.NamedSharding(mesh, jax.P()))
