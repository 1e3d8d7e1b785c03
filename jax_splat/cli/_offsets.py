"""Brings a scene file into the frame of a capture."""

import os

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import jax_splat as js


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
