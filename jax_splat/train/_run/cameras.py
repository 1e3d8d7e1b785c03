"""`cameras.json`: as Inria's trainer writes it, in the scene's frame, and with the whole lens."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

import jax_splat as js
from jax_splat._base.output import write_json
from jax_splat.train._data.split import split_views
from jax_splat.train._drawing import refined_cameras
from jax_splat.train._recipe import Recipe


def write_cameras(
    path: Path, capture: js.io.Capture, twists: Float[np.ndarray, "P 6"] | None, recipe: Recipe
) -> None:
    """`rotation` is world from camera."""
    views = capture.views
    training, held_out = split_views(capture, recipe.test_every)
    splits = dict.fromkeys(training, "train") | dict.fromkeys(held_out, "test")
    cameras = dict(zip(views, jax.device_get([view.camera for view in views]), strict=True))
    poses = {view: camera.camera_from_world for view, camera in cameras.items()}
    if twists is not None:
        # Only the poses matter here, so photos of any size can share a batch.
        lens = np.ones((len(training), 2), np.float32)
        batch = js.Camera(np.stack([poses[view] for view in training]), lens, lens, 1, 1)
        moved = jax.jit(refined_cameras, static_argnums=2)(batch, twists, recipe)
        poses |= zip(training, np.asarray(moved.camera_from_world), strict=True)

    entries = []
    for number, (view, camera) in enumerate(cameras.items()):
        world_from_camera = np.linalg.inv(np.asarray(poses[view], np.float64))
        intrinsics = camera.focal.tolist() + camera.center.tolist()
        optional = {"distortion": camera.distortion, "shutter": camera.shutter}
        learned = {"refined_lens": True, "undistorted": view.is_undistorted}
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
                **{key: value.tolist() for key, value in optional.items() if value is not None},
                **(learned if recipe.refine_lens or recipe.refine_shutter else {}),
                "split": splits.get(view, "unused"),
            }
        )
    write_json(path, entries)
