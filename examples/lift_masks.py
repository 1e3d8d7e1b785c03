"""Selects an object's Gaussians from its masks in four views, such as a 2D segmenter gives.

python examples/lift_masks.py [picture.png]    From a fifth view: the scene, the object, the rest.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool
from PIL import Image

import jax_splat as js

COUNT = 3000


def balls() -> js.Gaussians:
    """A red, a green and a blue ball in a row, which hide parts of each other."""
    ball = np.arange(COUNT) % 3
    outward = np.random.default_rng(0).normal(size=(COUNT, 3))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    means = 0.45 * outward + np.outer(ball - 1, (1, 0, 0))
    colors = np.eye(3)[ball] * (0.7 - 0.3 * outward[:, 1:2])
    scales, quats = jnp.full((COUNT, 3), 0.035), jnp.ones((COUNT, 4))
    return js.Gaussians.from_activated(means, scales, quats, jnp.full(COUNT, 0.8), colors)


@jax.jit
def segment(scene: js.Gaussians, camera: js.Camera) -> Bool[Array, "H W"]:
    """Stands for a segmenter that is asked for the green ball."""
    red, green, blue = jnp.unstack(js.render(scene, camera).image, axis=-1)
    return green > red + blue


@jax.jit
def lift(scene: js.Gaussians, cameras: js.Camera, masks: Bool[Array, "V H W"]) -> Bool[Array, " N"]:
    """Selects each Gaussian that has more weight inside the masks than outside them."""

    def votes(camera: js.Camera, mask: Bool[Array, "H W"]) -> Array:
        return js.contributions(scene, camera, mask=jnp.where(mask, 1, -1)).total

    return jax.vmap(votes)(cameras, masks).sum(axis=0) > 0


if __name__ == "__main__":
    scene = balls()
    eyes = np.array([(2, 2, 2), (2, -2, -2), (-2, 2, -2), (-2, -2, 2), (1.5, -1, -3)], np.float32)
    views = js.Camera.look_at(eyes, (0, 0, 0), (0, -1, 0), fov_degrees=40, height=120, width=160)
    cameras, fifth = views[:4], views[4]
    selected = lift(scene, cameras, jax.vmap(segment, in_axes=(None, 0))(scene, cameras))
    print(f"Selected {selected.sum():,} of {COUNT:,} Gaussians.")

    scenes = js.stack([scene, js.select(scene, selected), js.select(scene, ~selected)])
    images = jax.vmap(js.render, in_axes=(0, None))(scenes, fifth).image
    path = sys.argv[1] if len(sys.argv) > 1 else "lift_masks.png"
    Image.fromarray(np.uint8(255 * np.hstack(list(images)).clip(0, 1))).save(path)
    print(f"Wrote {path}.")
