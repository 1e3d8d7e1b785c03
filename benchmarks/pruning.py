"""Compares a pruned scene with the most opaque Gaussians, on views that chose neither.

jax-splat convert SCENE small.ply --keep 0.3 && python benchmarks/pruning.py SCENE small.ply
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import jax_splat as js
from jax_splat._geometry.framing import AZIMUTH, ELEVATION, FOV, Subject, directions


def orbit(scene: js.Gaussians) -> js.Camera:
    """As `jax-splat render --orbit 8` takes it."""
    subject, outward = Subject.of(scene), directions(AZIMUTH + 45 * np.arange(8), ELEVATION, "-y")
    lens = {"up": (0, -1, 0), "fov_degrees": FOV, "height": 720, "width": 1280}
    turned = js.Camera.look_at(outward, np.zeros(3), **lens)
    aim = subject.target_to_center(turned)
    return js.Camera.look_at(aim + subject.distance_to_fit(turned, aim) * outward, aim, **lens)


if __name__ == "__main__":
    scene, pruned = map(js.io.load, sys.argv[1:])
    opaque = js.select(
        scene, np.sort(np.argsort(-np.asarray(scene.opacity_logits))[: pruned.count])
    )
    cameras, draw = orbit(scene), jax.jit(js.render)
    original, *others = (
        jnp.vstack([draw(each, camera).image.clip(0, 1) for camera in cameras])
        for each in (scene, pruned, opaque)
    )
    for name, pictures in zip(("pruned", "most opaque"), others, strict=True):
        print(f"{name}: {js.train.psnr(pictures, original):.2f} dB")
