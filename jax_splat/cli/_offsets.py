"""Lines up a scene file and a capture whose offsets differ, by moving one or the other."""

import dataclasses
import os

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import jax_splat as js
from jax_splat._geometry.framing import Vector


def load_in_frame(path: str | os.PathLike[str], capture: "js.io.Capture") -> js.Gaussians:
    scene = js.io.load(path)
    if scene.count == 0:
        raise ValueError(f"{path} holds no Gaussians: pass another scene.")
    # Both offsets may be millions, where float32 steps by a quarter or more.
    shift = js.io.info(path).offset - capture.offset
    if not shift.any():
        return scene
    means = np.asarray(scene.means, np.float64) + shift
    return eqx.tree_at(lambda s: s.means, scene, jnp.asarray(means.astype(np.float32)))


def capture_in_frame(capture: "js.io.Capture", offset: Vector) -> "js.io.Capture":
    """The capture in coordinates from which `offset` was taken, instead of its own."""
    shift = capture.offset - offset
    views = []
    for photo in capture.views:
        old = photo.camera
        pose = np.array(old.camera_from_world, np.float64)
        pose[:3, 3] -= pose[:3, :3] @ shift
        camera = dataclasses.replace(old, camera_from_world=pose.astype(np.float32))
        views.append(dataclasses.replace(photo, camera=camera))
    points = (capture.points + shift).astype(np.float32)
    return dataclasses.replace(capture, views=tuple(views), points=points, offset=offset)
