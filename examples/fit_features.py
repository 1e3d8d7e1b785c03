"""Learns 16 feature channels beside the colours, from feature maps such as a 2D network gives.

python examples/fit_features.py [picture.png]    Rows: colours, features, the true features.
"""

import dataclasses
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image

import jax_splat as js

CHANNELS = 16


class Features(js.train.Model):
    """Draws each Gaussian's features as further channels after its colour."""

    rows: js.train.PerGaussian

    def before_render(
        self, scene: js.Gaussians, target: js.train.Target
    ) -> tuple[js.Gaussians, js.train.Target]:
        return self.attached(scene), target

    def attached(self, scene: js.Gaussians) -> js.Gaussians:
        colors = jnp.hstack([jnp.asarray(scene.colors), self.rows.value])
        return dataclasses.replace(scene, colors=colors)


def loss(rendering: js.Rendering, target: js.train.Target) -> Float[Array, ""]:
    colors, features = jnp.split(rendering.image, [3], axis=-1)
    photometric = js.train.photometric_loss(dataclasses.replace(rendering, image=colors), target)
    return photometric + jnp.mean(jnp.abs(features - target.extra))


def blobs(count: int, scale: float, opacity: float, channels: int) -> js.Gaussians:
    random = np.random.default_rng(count)
    means, quats = random.uniform(-0.8, 0.8, (count, 3)), random.normal(size=(count, 4))
    scales, colors = scale * random.uniform(0.5, 1.5, (count, 3)), random.random((count, channels))
    return js.Gaussians.from_activated(means, scales, quats, np.full(count, opacity), colors)


def main(path: str = "features.png", *, steps: int = 2000) -> float:
    eyes = np.random.default_rng(0).normal(size=(48, 3))
    eyes *= 4 / np.linalg.norm(eyes, axis=1, keepdims=True)
    cameras = js.Camera.look_at(eyes, (0, 0, 0), (0, -1, 0), fov_degrees=36, height=48, width=48)
    truth, draw = blobs(30, 0.15, 0.9, 3 + CHANNELS), jax.jit(js.render)
    maps = [np.asarray(draw(truth, camera).image) for camera in cameras]
    capture = js.io.Capture(
        js.io.View.from_arrays(camera, both[..., :3], extra=both[..., 3:])
        for camera, both in zip(cameras, maps, strict=True)
    )

    # The scene grows from 200 Gaussians to 600, and the features' rows go with them.
    recipe = js.train.Recipe(steps, 600, loss=loss, rates=js.train.Rates(model=5e-3))
    model = Features(js.train.PerGaussian(jnp.full((1, CHANNELS), 0.5)))
    state = js.train.fit(capture, recipe, start=blobs(200, 0.1, 0.1, 3), model=model)

    scene, model = state.compact_scene(), state.compact_model()
    assert isinstance(model, Features)
    scene = model.attached(scene)
    held_out = js.train.split_views(capture)[1]
    drawn = jnp.hstack([draw(scene, view.camera).image for view in held_out])
    wanted = jnp.hstack([view.extra for view in held_out])
    picture = np.vstack([drawn[..., :3], drawn[..., -3:], wanted[..., -3:]])
    Image.fromarray(np.uint8(255 * picture.clip(0, 1))).save(path)
    psnr = float(js.train.psnr(drawn[..., 3:], wanted))
    print(f"held-out PSNR of the {CHANNELS} features: {psnr:.1f} dB")
    return psnr


if __name__ == "__main__":
    main(*sys.argv[1:2])
