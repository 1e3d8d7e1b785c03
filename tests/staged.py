"""A known scene, its photos as targets, and the same as a capture on disk."""

import functools
import json

import jax
import numpy as np
from PIL import Image

import jax_splat as js

HEIGHT, WIDTH = 24, 32
DISTANCE = 4.0


def blobs(count=12, seed=0, *, opacity=0.9, scale=0.25, unit=1.0):
    random = np.random.default_rng(seed)
    opacities = np.broadcast_to(opacity, count)
    # In NumPy, since JAX would compile each operation for each count.
    fields = (
        unit * random.uniform(-0.7, 0.7, (count, 3)),
        np.log(unit * scale * random.uniform(0.5, 1.5, (count, 3))),
        random.normal(size=(count, 4)),
        np.log(opacities / (1 - opacities)),
    )
    base = random.uniform(-1.5, 1.5, (count, 3)).astype(np.float32)
    colors = js.Harmonics(base, np.zeros((count, 0, 3), np.float32))
    return js.Gaussians(*(x.astype(np.float32) for x in fields), colors)


def ring(count, *, height=HEIGHT, width=WIDTH, unit=1.0):
    angles = 2.4 * np.arange(count)
    eyes = np.stack([np.sin(angles), 0.4 * np.cos(3 * angles), np.cos(angles)], axis=1)
    eyes = unit * DISTANCE * eyes / np.linalg.norm(eyes, axis=1, keepdims=True)
    return _facing_origin(eyes, height, width)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _facing_origin(eyes, height, width):
    up = (0, -1, 0)
    return js.Camera.look_at(eyes, (0, 0, 0), up, fov_degrees=35, height=height, width=width)


@jax.jit
def draw(scene, cameras):
    return jax.vmap(js.render, (None, 0))(scene, cameras)


def targets(scene, cameras):
    photos = draw(scene, cameras).image
    return js.train.Target(
        cameras, photos, np.ones(photos.shape[:-1], bool), np.arange(len(photos))
    )


step = jax.jit(js.train.step, static_argnums=2)


def run(state, targets, recipe, steps):
    """Some steps on the same targets. Runs of any length share one compiled step."""
    losses = []
    for _ in range(steps):
        state, loss = step(state, targets, recipe)
        losses.append(float(loss))
    return state, np.array(losses)


def write_capture(folder, sizes, *, alpha=False, splits=None):
    """A transforms.json with no points, and one photo of `blobs` for each (height, width)."""
    folder.mkdir(parents=True, exist_ok=True)
    frames = {}
    for i, (height, width) in enumerate(sizes):
        cameras = ring(len(sizes), height=height, width=width)
        out, camera = jax.tree.map(
            lambda x, i=i: np.asarray(x)[i], (draw(blobs(), cameras), cameras)
        )
        picture = out.image
        if alpha:
            covered = out.alpha[..., None]
            picture = np.concatenate([picture / np.maximum(covered, 1e-6), covered], axis=-1)
        Image.fromarray(np.uint8(np.round(255 * picture.clip(0, 1)))).save(folder / f"{i:02}.png")
        pose = np.linalg.inv(camera.camera_from_world) @ np.diag([1, -1, -1, 1])
        lens = zip(("fl_x", "fl_y", "cx", "cy"), [*camera.focal, *camera.center], strict=True)
        frame = {
            "file_path": f"{i:02}.png",
            "transform_matrix": pose.tolist(),
            "h": height,
            "w": width,
        }
        name = "transforms.json" if splits is None else f"transforms_{splits[i]}.json"
        frames.setdefault(name, []).append(frame | {key: float(value) for key, value in lens})
    for name, listed in frames.items():
        (folder / name).write_text(json.dumps({"frames": listed}))
    return js.io.load_capture(folder)
