"""The size of a capture, which is the unit of training's lengths."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float, Float64

from jax_splat._camera import Camera
from jax_splat._options import Options

_MARGIN = 1.1


def poses_of(cameras: Sequence[Camera]) -> Float64[np.ndarray, "V 4 4"]:
    """World from camera."""
    poses = jax.device_get([camera.camera_from_world for camera in cameras])
    return np.linalg.inv(np.array(poses, np.float64))


def extent_of(cameras: Sequence[Camera], points: Float[np.ndarray, "P 3"]) -> float:
    """A little more than how far the furthest camera stands from the cameras' middle."""
    positions = poses_of(cameras)[:, :3, 3]
    middle = positions.mean(axis=0)
    spread = _MARGIN * np.linalg.norm(positions - middle, axis=1).max()
    # Cameras that hardly move, as on a tripod, say nothing about the size of what they see.
    distances = np.linalg.norm(points - middle, axis=1)
    extent = max(spread, np.median(distances) / 4 if len(distances) else 0)
    is_rounding = extent <= 1e-5 * np.abs(positions).max()
    return 1.0 if is_rounding else float(np.float32(extent))


def in_world_units(options: Options, extent: float) -> Options:
    """For options whose `near` and `far` count in extents."""
    return dataclasses.replace(options, near=options.near * extent, far=options.far * extent)
