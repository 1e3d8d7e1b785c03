"""Finds a fisheye's image circle, outside which its photos are dark."""

import functools
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image

from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._photo import Photo

MAX_PHOTOS = 8
_SIDE, _DIRECTIONS = 512, 360
# As a share of the level in the middle of the photos.
_DARK = 0.15
# The outline must keep this close to a circle, in radii, in this share of the directions.
_ROUGHNESS, _ROUND_SHARE = 0.02, 0.7
# In half the shorter side. A smaller disc is a bright thing before a black background.
_LEAST_RADIUS = 0.6
# The picture fades towards the rim. It ends where it falls to this share of the level just inside.
_FADED, _INSIDE = 0.9, 0.94


@dataclass(frozen=True)
class Rim:
    """A few photos of one camera, and its lens at any size."""

    photos: tuple[Photo, ...]
    lens: Lens

    def inside(self, lens: Lens) -> Bool[np.ndarray, "H W"] | None:
        """For the same lens at another size. None if the photos show no rim."""
        if (circle := _circle(self)) is None:
            return None
        (u, v), (x, y, radius) = lens.places(), circle
        return np.hypot(u - x, v - y) <= radius


@functools.lru_cache(maxsize=256)
def _circle(rim: Rim) -> tuple[float, float, float] | None:
    """Its centre and radius, in focal lengths from the principal point."""
    # Here because it is slow to load, and most captures have no rim.
    from scipy.ndimage import map_coordinates

    shrink = max(1, max(rim.lens.size) / _SIDE)
    width, height = (max(1, round(side / shrink)) for side in rim.lens.size)
    lens = rim.lens.resized((width, height))
    brightest = np.max([_levels(photo, (width, height)) for photo in rim.photos], axis=0)
    pixel = 1 / max(lens.focal)
    radii = np.arange(0, np.hypot(width, height)) * pixel
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    spokes = np.stack([np.cos(angles), np.sin(angles)], axis=1)

    def along_spokes(center: Float[np.ndarray, "2"]) -> np.ma.MaskedArray:
        pixels = (center + spokes[:, None] * radii[:, None]) * lens.focal + lens.center
        levels = map_coordinates(brightest, pixels.T[::-1] - 0.5, order=1, cval=np.nan).T
        return np.ma.masked_invalid(levels)

    least = _LEAST_RADIUS * min(width, height) / 2 * pixel
    levels = along_spokes(np.zeros(2))
    dark = _DARK * np.median(levels[:, radii < least].filled(0))
    ends = len(radii) - np.argmax((levels > dark).filled(False)[:, ::-1], axis=1)
    is_closed = ends < levels.count(axis=1) - 1  # Otherwise the photo's edge comes first.
    circle = _fitted(spokes[is_closed] * radii[ends[is_closed], None])
    if circle is None or circle[1] < least:
        return None
    center, radius = circle
    rings = np.ma.median(along_spokes(center), axis=0).filled(0)
    is_lit = (rings >= _FADED * np.interp(_INSIDE * radius, radii, rings)) & (radii <= radius)
    return center[0], center[1], radii[is_lit].max() - pixel


def _levels(photo: Photo, size: tuple[int, int]) -> Float[np.ndarray, "H W"]:
    with photo.memory_slot():
        image = photo.colors(size[0]).convert("RGB").resize(size, Image.Resampling.BOX)
    return np.asarray(image, np.float32).max(axis=2)


def _fitted(outline: Float[np.ndarray, "P 2"]) -> tuple[Float[np.ndarray, "2"], float] | None:
    """The circle through most of the points, if there is one."""
    if len(outline) < _DIRECTIONS / 20:
        return None
    center, radius, kept = np.zeros(2), 0.0, outline
    for _ in range(4):
        terms = np.column_stack([2 * kept, np.ones(len(kept))])
        center = np.linalg.lstsq(terms, np.sum(kept**2, axis=1))[0][:2]
        distances = np.linalg.norm(outline - center, axis=1)
        misses = np.abs(distances - (radius := float(np.median(distances))))
        kept = outline[misses <= np.quantile(misses, _ROUND_SHARE)]
    is_round = np.abs(np.linalg.norm(kept - center, axis=1) - radius).max() < _ROUGHNESS * radius
    return (center, radius) if is_round and np.linalg.norm(center) < radius / 4 else None
