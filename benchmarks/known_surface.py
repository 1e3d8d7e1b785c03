"""A textured object whose surface is known exactly: a rounded bar through a ring, inside radius 1.

Its photos are ray-cast in NumPy, and owe nothing to the renderer.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float, UInt8

import jax_splat as js

Points = Float[np.ndarray, "P 3"]

_RING, _TUBE = 0.76, 0.22
_BAR, _ROUNDING = np.float32([0.17, 0.17, 0.68]), 0.07
_DISTANCE, _FOCAL = 3.0, 1.35  # Of the cameras. The second is in widths of the picture.
# Of the rays in a pixel. The first gives its depth.
_OFFSETS = np.float32([[0, 0], [1, 2], [2, -1], [-1, -2], [-2, 1]]) / 5
_HIT, _MAX_STEPS = 1e-4, 200
_LIGHT = np.float32([0.48, 0.36, 0.8])
_WAVES = np.random.default_rng(0).normal(size=(3, 24)) * np.geomspace(2, 30, 24)
_TINTS = np.random.default_rng(1).normal(size=(24, 3)) * 0.055


def signed_distance(points: Points) -> Float[np.ndarray, " P"]:
    """Negative inside. It is exact on both sides, since the two parts do not touch."""
    x, y, z = points.T
    ring = np.sqrt((np.sqrt(x * x + y * y) - _RING) ** 2 + z * z) - _TUBE
    past = [np.abs(along) - half for along, half in zip((x, y, z), _BAR, strict=True)]
    outside = np.sqrt(sum(np.maximum(each, 0) ** 2 for each in past))
    return np.minimum(ring, outside + np.minimum(np.maximum.reduce(past), 0) - _ROUNDING)


def normals(points: Points) -> Points:
    steps = np.eye(3, dtype=points.dtype) / 1000
    slopes = np.stack([signed_distance(points + s) - signed_distance(points - s) for s in steps], 1)
    return slopes / np.linalg.norm(slopes, axis=1, keepdims=True)


def surface_points(count: int, seed: int = 0) -> Points:
    """Spread evenly over the surface."""
    # One in 50 lies in the shell.
    points = np.random.default_rng(seed).uniform(-1, 1, (60 * count + 2000, 3))
    points = points[np.abs(signed_distance(points)) < 0.01][:count]
    return points - signed_distance(points)[:, None] * normals(points)


def colors(points: Points) -> Points:
    """Matte, under one light."""
    albedo = 0.55 + np.sin(points @ np.float32(_WAVES) + 1) @ np.float32(_TINTS)
    return np.clip(albedo * (0.8 + 0.2 * normals(points) @ _LIGHT)[:, None], 0, 1)


def pixel_footprint(size: int) -> float:
    """The width of a pixel at the object's middle."""
    return _DISTANCE / (_FOCAL * size)


def capture(views: int, size: int, *, held_out: int = 0, points: int = 500) -> js.io.Capture:
    """Square RGBA photos with depth maps from all around, and points that are a pixel off."""
    eyes = [*_around(views, 0), *_around(held_out, 1)]

    def view(index: int) -> js.io.View:
        forward = -eyes[index] / _DISTANCE
        right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
        pose = np.column_stack([right, np.cross(forward, right), forward, eyes[index]])
        camera = js.Camera.from_matrices(
            world_from_camera=pose,
            intrinsics=(_FOCAL * size, _FOCAL * size, size / 2, size / 2),
            height=size,
            width=size,
        )
        image, depth = _photo(np.float32(pose), size)
        split = "train" if index < views else "test"
        return js.io.View.from_arrays(camera, image, name=f"{index:03}", depth=depth, split=split)

    with ThreadPoolExecutor() as pool:
        photos = list(pool.map(view, range(len(eyes))))
    sparse = surface_points(points)
    noise = np.random.default_rng(0).normal(0, pixel_footprint(size), sparse.shape)
    return js.io.Capture(photos, sparse + noise, colors(sparse))


def _around(count: int, turn: float) -> Points:
    """A Fibonacci lattice."""
    heights = 1 - (2 * np.arange(count) + 1) / max(count, 1)
    angles, radii = turn + np.arange(count) * math.pi * (3 - 5**0.5), np.sqrt(1 - heights**2)
    return _DISTANCE * np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1)


def _photo(
    world_from_camera: Float[np.ndarray, "3 4"], size: int
) -> tuple[UInt8[np.ndarray, "H W 4"], Float[np.ndarray, "H W"]]:
    pixels = np.indices((size, size), np.float32)[::-1].reshape(2, -1).T + 0.5
    places = (pixels + _OFFSETS[:, None] - size / 2).reshape(-1, 2) / (_FOCAL * size)
    rays, eye = np.insert(places, 2, 1, 1) @ world_from_camera[:, :3].T, world_from_camera[:, 3]
    depths, samples = _cast(eye, rays), np.zeros((len(rays), 4), np.float32)
    hits = np.flatnonzero(depths)
    samples[hits] = np.insert(colors(eye + depths[hits, None] * rays[hits]), 3, 1, axis=1)
    image = samples.reshape(-1, size, size, 4).mean(axis=0)
    image[..., :3] /= np.maximum(image[..., 3:], 1e-6)
    return np.uint8(np.rint(255 * image)), depths.reshape(-1, size, size)[0]


def _cast(eye: Float[np.ndarray, "3"], rays: Points) -> Float[np.ndarray, " P"]:
    """Sphere tracing. How many of its own lengths each ray travels, or 0 if it misses."""
    lengths, found = np.linalg.norm(rays, axis=1), np.zeros(len(rays), np.float32)
    active, times = np.arange(len(rays)), (_DISTANCE - 1) / lengths
    for _ in range(_MAX_STEPS):
        steps = signed_distance(eye + times[:, None] * rays[active])
        times += steps / lengths[active]
        found[active[steps < _HIT]] = times[steps < _HIT]
        goes_on = (steps >= _HIT) & (times < _DISTANCE + 1)
        active, times = active[goes_on], times[goes_on]
    return found
