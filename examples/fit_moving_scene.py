"""Fits a moving scene with a deformation network, and shows it at times that no photo has.

python examples/fit_moving_scene.py [picture.png]    Rows: static fit, with the network, truth.
"""

import dataclasses
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

import jax_splat as js


class Deformation(js.train.Model):
    """Moves each Gaussian by a network of its place and the view's time."""

    network: eqx.nn.MLP

    def before_render(
        self, scene: js.Gaussians, target: js.train.Target
    ) -> tuple[js.Gaussians, js.train.Target]:
        time = jnp.full((scene.count, 1), target.extra)
        inputs = jnp.hstack([2 * jax.lax.stop_gradient(scene.means), 3 * time])
        # Small at first, or the untrained network would push the scene out of view.
        means = scene.means + 0.1 * jax.vmap(self.network)(inputs)
        return dataclasses.replace(scene, means=means), target


def swaying_tower(count: int = 96) -> js.io.Capture:
    """One photo at each time from -1 to 1, each from another side."""
    random, height = np.random.default_rng(0), np.linspace(-1, 1, 60)
    means = np.stack([0.35 * np.cos(12 * height), height, 0.35 * np.sin(12 * height)], axis=1)
    shapes = np.full((60, 3), 0.09), random.normal(size=(60, 4)), np.full(60, 0.9)
    tower = js.Gaussians.from_activated(means, *shapes, random.uniform(0.1, 1, (60, 3)))
    turns = 2.4 * np.arange(count)
    eyes = np.stack([4 * np.sin(turns), random.uniform(-2, 2, count), 4 * np.cos(turns)], axis=1)
    cameras = js.Camera.look_at(eyes, (0, 0, 0), (0, -1, 0), fov_degrees=36, height=48, width=48)
    views, draw = [], jax.jit(js.render)
    for camera, time in zip(cameras, np.linspace(-1, 1, count), strict=True):
        sway = np.outer((1 - height) ** 2, [0.2 * np.sin(2 * time), 0, 0.1 * np.cos(3 * time)])
        photo = draw(dataclasses.replace(tower, means=means + sway), camera).image
        views.append(js.io.View.from_arrays(camera, photo, extra=time))
    return js.io.Capture(views, points=random.uniform(-1, 1, (300, 3)) * [0.5, 1, 0.5])


def scores(capture: js.io.Capture, model: Deformation | None, steps: int) -> list[js.train.Score]:
    """Of every eighth photo, which is held out with its time."""
    recipe = js.train.Recipe(steps, max_gaussians=600, degree=0)
    state = js.train.fit(capture, recipe, model=model)
    return list(js.train.evaluate(state.scene, capture, recipe, model=state.parameters.model))


def main(path: str = "moving_scene.png", *, steps: int = 1500) -> tuple[float, float]:
    capture = swaying_tower()
    network = eqx.nn.MLP(4, 3, 64, 2, activation=jax.nn.silu, key=jax.random.key(0))
    static, moving = (scores(capture, model, steps) for model in (None, Deformation(network)))
    rows = [s.image for s in static], [s.image for s in moving], [s.photo for s in moving]
    Image.fromarray(np.uint8(255 * np.vstack([np.hstack(row) for row in rows]))).save(path)
    before, after = (float(np.mean([s.psnr for s in each])) for each in (static, moving))
    print(f"PSNR at unseen times: {before:.1f} dB static, {after:.1f} dB with the network")
    return before, after


if __name__ == "__main__":
    main(*sys.argv[1:2])
