"""`load_in_frame`: a scene file lined up with a capture whose offset differs."""

import dataclasses
import os

import numpy as np

from jax_splat import Gaussians
from jax_splat.io._capture import Capture
from jax_splat.io._scene import info, load


def load_in_frame(
    path: str | os.PathLike[str], capture: Capture, *, spz_ply_axes: bool = False
) -> Gaussians:
    """Loads a scene into the capture's coordinates, whatever offsets the two have."""
    scene = load(path, spz_ply_axes=spz_ply_axes)
    if scene.count == 0:
        raise ValueError(f"{path} holds no Gaussians: pass another scene.")
    # Both offsets may be millions, where float32 steps by a quarter or more.
    shift = info(path).offset - capture.offset
    if not shift.any():
        return scene
    means = np.asarray(scene.means, np.float64) + shift
    return dataclasses.replace(scene, means=means.astype(np.float32))
