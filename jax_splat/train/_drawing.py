"""Draws a step's views, on one device or several."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float

from jax_splat import Camera, Gaussians, Probe, Rendering, render, render_sharded
from jax_splat.train._recipe import Recipe, required_extent


def draw(
    scene: Gaussians,
    cameras: Camera,
    backgrounds: Float[Array, "V 3"],
    probe: Probe | None,
    recipe: Recipe,
    mesh: Mesh | None,
) -> Rendering:
    keywords = {"depth": recipe.depth, "normal": recipe.normal, "options": recipe.render_options}
    if mesh is not None:
        return render_sharded(
            scene, cameras, mesh=mesh, background=backgrounds, probe=probe, **keywords
        )

    def draw_one(camera: Camera, background: Float[Array, "3"], probe: Probe | None) -> Rendering:
        return render(scene, camera, background=background, probe=probe, **keywords)

    return jax.vmap(draw_one)(cameras, backgrounds, probe)


def refined_cameras(cameras: Camera, twists: Float[Array, "*V 6"], recipe: Recipe) -> Camera:
    """The cameras after their learned motions, which are rows of `Parameters.twists`."""
    return cameras.moved(twists * jnp.array([required_extent(recipe)] * 3 + [1] * 3, jnp.float32))


def exposed(
    rendering: Rendering, exposures: Float[Array, "V 2 3"], backgrounds: Float[Array, "V 3"]
) -> Rendering:
    """Leaves the background alone, since a photo is composited after it was exposed."""
    log_gain, bias = (exposures[:, None, None, i] for i in range(2))
    alpha = rendering.alpha[..., None]
    behind = (1 - alpha) * backgrounds[:, None, None]
    image = (rendering.image - behind) * jnp.exp(log_gain) + alpha * bias + behind
    return dataclasses.replace(rendering, image=image)
