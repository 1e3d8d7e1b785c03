"""Draws a step's views, on one device or several."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float

from jax_splat import Camera, Gaussians, Probe, Rendering, render, render_sharded
from jax_splat._base.arrays import grown
from jax_splat._base.constants import UNUSED_LOGIT
from jax_splat.train._model import Model
from jax_splat.train._recipe import Recipe, in_world_twists, outputs_of
from jax_splat.train._slots import changed, channels_of, is_used
from jax_splat.train._target import Target


def draw(
    scene: Gaussians,
    model: Model | None,
    targets: Target,
    probe: Probe | None,
    recipe: Recipe,
    mesh: Mesh | None,
) -> tuple[Rendering, Target]:
    """The renderings of composited targets, and the targets as `before_render` leaves them."""

    def drawn(scene: Gaussians, target: Target, probe: Probe | None) -> Rendering:
        assert target.background is not None
        how = functools.partial(render_sharded, mesh=mesh) if mesh else render
        return how(
            scene,
            target.camera,
            background=_widened(target.background, channels_of(scene)),
            probe=probe,
            options=recipe.render_options,
            **outputs_of(recipe),
        )

    if model is None or type(model).before_render is Model.before_render:
        return (drawn if mesh else jax.vmap(drawn, (None, 0, 0)))(scene, targets, probe), targets

    def one_view(target: Target, probe: Probe | None) -> tuple[Rendering, Target]:
        own, target = _before_render(model, scene, target)
        if mesh is None:
            return drawn(own, target, probe), target
        # The view has a scene of its own, so the devices share its picture.
        batch = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], (target, probe))
        return jax.tree.map(lambda leaf: leaf[0], drawn(own, *batch)), target

    return jax.vmap(one_view)(targets, probe)


def after_render(model: Model | None, renderings: Rendering, targets: Target) -> Rendering:
    if model is None:
        return renderings
    result = jax.vmap(lambda *view: model.after_render(*view))(renderings, targets)
    if not isinstance(result, Rendering):
        raise TypeError(
            f"{type(model).__name__}.after_render gave a {type(result).__name__}: return a "
            "Rendering, such as dataclasses.replace(rendering, image=image)."
        )
    return result


def _before_render(model: Model, scene: Gaussians, target: Target) -> tuple[Gaussians, Target]:
    match model.before_render(scene, target):
        case Gaussians() as own, Target() as changed_target:
            if own.count == scene.count and own.opacity_logits is not scene.opacity_logits:
                logits = jnp.where(is_used(scene), own.opacity_logits, UNUSED_LOGIT)
                own = changed(own, opacity_logits=logits)
            if changed_target.background is None:
                changed_target = dataclasses.replace(changed_target, background=target.background)
            return own, changed_target
    raise TypeError(f"{type(model).__name__}.before_render must return (scene, target).")


def _widened(rgb: Float[Array, "*batch 3"], channels: int) -> Float[Array, "*batch C"]:
    """The first three channels count as red, green and blue, and further ones get zero."""
    return rgb if channels == 3 else grown(rgb[..., :channels], channels, axis=-1)


def refined_cameras(cameras: Camera, twists: Float[Array, "*V 6"], recipe: Recipe) -> Camera:
    """The cameras after their learned motions, which are rows of `Parameters.twists`."""
    return cameras.moved(in_world_twists(twists, recipe))


def exposed(
    rendering: Rendering, exposures: Float[Array, "V 2 3"], backgrounds: Float[Array, "V 3"]
) -> Rendering:
    """Leaves the background alone, since a photo is composited after it was exposed."""
    channels = rendering.image.shape[-1]
    exposures, backgrounds = _widened(exposures, channels), _widened(backgrounds, channels)
    log_gain, bias = (exposures[:, None, None, i] for i in range(2))
    alpha = rendering.alpha[..., None]
    behind = (1 - alpha) * backgrounds[:, None, None]
    image = (rendering.image - behind) * jnp.exp(log_gain) + alpha * bias + behind
    return dataclasses.replace(rendering, image=image)
