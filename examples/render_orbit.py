"""Renders every frame of an orbit in one call, with vmap."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image

import jax_splat as js

FRAMES = 36


def helix(count: int = 400) -> js.Gaussians:
    """For a scene of your own, use js.io.load("scene.ply")."""
    along = jnp.linspace(0, 1, count)
    angle = 6 * jnp.pi * along
    return js.Gaussians.from_activated(
        means=jnp.stack([0.6 * jnp.cos(angle), 2 * along - 1, 0.6 * jnp.sin(angle)], axis=-1),
        scales=jnp.full((count, 3), 0.04),
        quats=jnp.ones((count, 4)),
        opacities=jnp.full(count, 0.8),
        colors=jnp.stack([along, 0.5 + 0.4 * jnp.cos(angle), 1 - along], axis=-1),
    )


def frame(scene: js.Gaussians, angle: Float[Array, ""]) -> Float[Array, "H W 3"]:
    eye = jnp.array([4 * jnp.sin(angle), -1.5, -4 * jnp.cos(angle)])
    camera = js.Camera.look_at(eye, (0, 0, 0), (0, -1, 0), fov_degrees=35, height=192, width=192)
    return js.render(scene, camera, background=(1.0, 1.0, 1.0)).image


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="an animation to write: .webp, .gif or .png")
    output = parser.parse_args().output

    angles = jnp.linspace(0, 2 * jnp.pi, FRAMES, endpoint=False)
    # The cameras share one copy of the scene.
    frames = jax.jit(jax.vmap(frame, in_axes=(None, 0)))(helix(), angles)
    first, *rest = map(Image.fromarray, np.round(255 * np.clip(frames, 0, 1)).astype(np.uint8))
    first.save(output, save_all=True, append_images=rest, duration=50)
    print(f"Wrote {output}: {len(frames)} frames")
