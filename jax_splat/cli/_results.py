"""Writes the scene and the cameras of a run."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

import jax_splat as js
from jax_splat.cli._output import write_json
from jax_splat.cli._plan import Plan


def write_scene(path: Path, scene: js.Gaussians, plan: Plan) -> None:
    js.io.save(path, scene, antialias=plan.recipe.options.antialias, offset=plan.capture.offset)


def write_cameras(path: Path, twists: Float[np.ndarray, "P 6"] | None, plan: Plan) -> None:
    """As Inria's trainer writes them, in the scene's frame: `rotation` is world from camera."""
    views = plan.capture.views
    training, held_out = js.train.split_views(plan.capture, plan.recipe.test_every)
    splits = dict.fromkeys(training, "train") | dict.fromkeys(held_out, "test")
    cameras = dict(zip(views, jax.device_get([view.camera for view in views]), strict=True))
    poses = {view: camera.camera_from_world for view, camera in cameras.items()}
    if twists is not None:
        # Only the poses matter here, so photos of any size can share a batch.
        lens = np.ones((len(training), 2), np.float32)
        batch = js.Camera(np.stack([poses[view] for view in training]), lens, lens, 1, 1)
        moved = jax.jit(js.train.refined_cameras, static_argnums=2)(batch, twists, plan.recipe)
        poses |= zip(training, np.asarray(moved.camera_from_world), strict=True)

    entries = []
    for number, (view, camera) in enumerate(cameras.items()):
        world_from_camera = np.linalg.inv(np.asarray(poses[view], np.float64))
        intrinsics = camera.focal.tolist() + camera.center.tolist()
        entries.append(
            {
                "id": number,
                "img_name": view.name,
                "width": camera.width,
                "height": camera.height,
                "position": world_from_camera[:3, 3].tolist(),
                "rotation": world_from_camera[:3, :3].tolist(),
                **dict(zip(("fx", "fy", "cx", "cy"), intrinsics, strict=True)),
                "model": camera.model,
                "split": splits.get(view, "unused"),
            }
        )
    write_json(path, entries)
