"""The size of a capture, which is the unit of training's lengths."""

import dataclasses
import itertools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float, Float64

from jax_splat._camera import Camera
from jax_splat._options import Options

_MARGIN = 1.1
# The gap that sets outliers apart, as a ratio of distances. It grows with the square of their
# share of the cameras, to 28 for half, since many cameras far away are more likely to be meant.
_LEAST_GAP, _GAP_GROWTH = 3, 100


def poses_of(cameras: Sequence[Camera]) -> Float64[np.ndarray, "V 4 4"]:
    """World from camera."""
    poses = jax.device_get([camera.camera_from_world for camera in cameras])
    return np.linalg.inv(np.array(poses, np.float64))


def outliers(cameras: Sequence[Camera], points: Float[np.ndarray, "P 3"]) -> Bool[np.ndarray, " V"]:
    """The cameras beyond a wide gap around the other cameras and the bulk of the points.

    Global mappers misplace a few so. A walk that leads far away leaves no gap.
    """
    if not cameras:
        return np.zeros(0, bool)
    positions = poses_of(cameras)[:, :3, 3]
    middle = np.median(positions, axis=0)
    distances = np.linalg.norm(positions - middle, axis=1)
    ordered = np.sort(distances)
    scene = np.median(np.linalg.norm(points - middle, axis=1)) if len(points) else 0
    radii = np.maximum(ordered[:-1], scene)
    shares = np.arange(len(positions) - 1, 0, -1) / len(positions)
    is_gap = (shares < 0.5) & (ordered[1:] > (_LEAST_GAP + _GAP_GROWTH * shares**2) * radii)
    # Cameras on one spot, with no points, give nothing to measure a gap by.
    is_gap &= radii > 1e-5 * np.abs(middle).max()
    return distances > (ordered[is_gap.argmax()] if is_gap.any() else np.inf)


def extent_of(cameras: Sequence[Camera], points: Float[np.ndarray, "P 3"]) -> float:
    """The size of the capture without its outliers."""
    return extent_of_all(list(itertools.compress(cameras, ~outliers(cameras, points))), points)


def extent_of_all(cameras: Sequence[Camera], points: Float[np.ndarray, "P 3"]) -> float:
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
