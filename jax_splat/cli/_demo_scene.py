"""The demo's scene: a glossy knot above a tiled plate, as flat Gaussians with baked light."""

import numpy as np
from jaxtyping import Float

import jax_splat as js

Points = Float[np.ndarray, "N 3"]

# As in most scene files, -y is up.
_UP = np.array([0.0, -1.0, 0.0])
_LIGHT = np.array([0.36, -0.8, -0.48])
_SPACING = 0.012
_TUBE_RADIUS = 0.135
_PLATE_RADIUS = 1.05
_PLATE_Y = 0.62
_TILE_SIDE = 0.3


def knot_on_plate() -> js.Gaussians:
    """Fits inside a ball of radius 1.25 around the origin."""
    points, normals, albedo = (np.concatenate(part) for part in zip(_knot(), _plate(), strict=True))
    lit = np.clip(normals @ _LIGHT, 0, 1) * _sunlight(points + 0.05 * normals)
    sky = 0.36 + 0.14 * normals @ _UP
    colors = albedo * (sky + 0.58 * lit)[:, None] + 0.4 * lit[:, None] ** 40
    # The shortest turn from the z axis to the normal, which for a disc may have either sign.
    x, y, z = (normals * np.where(normals[:, 2:] < 0, -1, 1)).T
    quats = np.stack([1 + z, -y, x, np.zeros_like(z)], axis=1)
    scales = np.broadcast_to(_SPACING * np.array([0.8, 0.8, 0.1]), points.shape)
    opacities = np.full(len(points), 0.95)
    leaves = (points, scales, quats, opacities, np.clip(colors, 0, 1))
    return js.Gaussians.from_activated(*(leaf.astype(np.float32) for leaf in leaves))


def _curve(angles: Float[np.ndarray, " N"]) -> Points:
    """A trefoil that leans back a little."""
    ring = 0.5 + 0.23 * np.cos(3 * angles)
    x, y, z = ring * np.sin(2 * angles), -ring * np.cos(2 * angles), 0.27 * np.sin(3 * angles)
    return np.stack([x, 0.95 * y - 0.31 * z - 0.12, 0.31 * y + 0.95 * z], axis=1)


def _knot() -> tuple[Points, Points, Points]:
    along, around = (
        grid.ravel()
        for grid in np.meshgrid(
            np.linspace(0, 2 * np.pi, 800, endpoint=False),
            np.linspace(0, 2 * np.pi, round(2 * np.pi * _TUBE_RADIUS / _SPACING), endpoint=False),
        )
    )
    before, spine, after = _curve(along - 1e-3), _curve(along), _curve(along + 1e-3)
    tangent = _normalized(after - before)
    across = _normalized(np.cross(tangent, before + after - 2 * spine))
    normals = np.cos(around)[:, None] * across + np.sin(around)[:, None] * np.cross(tangent, across)
    rainbow = 0.55 + 0.45 * np.cos(along[:, None] - np.array([0, 2, 4]) * np.pi / 3)
    return spine + _TUBE_RADIUS * normals, normals, rainbow


def _plate() -> tuple[Points, Points, Points]:
    # A sunflower spiral covers a disc evenly and leaves its rim round.
    index = np.arange(round(np.pi * (_PLATE_RADIUS / _SPACING) ** 2)) + 0.5
    radius, angle = _PLATE_RADIUS * np.sqrt(index / len(index)), np.pi * (3 - np.sqrt(5)) * index
    x, z = radius * np.cos(angle), radius * np.sin(angle)
    is_dark = (x // _TILE_SIDE + z // _TILE_SIDE) % 2 == 1
    albedo = np.where(is_dark[:, None], [0.42, 0.48, 0.58], [0.92, 0.9, 0.86])
    points = np.stack([x, np.full_like(x, _PLATE_Y), z], axis=1)
    return points, np.broadcast_to(_UP, points.shape), albedo


def _sunlight(points: Points) -> Float[np.ndarray, " N"]:
    """From 0 in the knot's shadow to 1, by how narrowly the ray to the light misses the tube."""
    clearance = np.full(len(points), np.inf)
    for center in _curve(np.linspace(0, 2 * np.pi, 160, endpoint=False)):
        offset = center - points
        ahead = np.maximum(offset @ _LIGHT, 0)
        miss = np.linalg.norm(offset - ahead[:, None] * _LIGHT, axis=1)
        clearance = np.minimum(clearance, miss - _TUBE_RADIUS)
    return np.clip(0.5 + clearance / 0.08, 0, 1)


def _normalized(vectors: Points) -> Points:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
