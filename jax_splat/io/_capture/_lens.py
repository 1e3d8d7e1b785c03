"""Lens models, and the distortion-free lens that stands in for each."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from numpy.polynomial.polynomial import polyval

Size = tuple[int, int]  # Width and height.
Coordinates = Float[np.ndarray, "..."]

# No real lens needs its focal length changed by more than this to hide its distortion.
_MAX_ZOOM = 4.0
# Interpolation needs a pixel centre on each side. The hundredth is room for rounding.
_MARGIN = 0.49
_BISECTIONS = 22
_SAMPLES_PER_SIDE = 129


@dataclass(frozen=True)
class Lens:
    """Intrinsics in pixels, with OpenCV's distortion. The first pixel's centre is (0.5, 0.5).

    A ray is `(x/z, y/z)`, or for a fisheye the same direction with the angle off the axis as its
    length. `radial` and `divisor` multiply r², r⁴, … above and below the fraction bar. `crop` has
    the radii of a fisheye's image circle, about the middle, as shares of the width and height.
    """

    size: tuple[float, float]
    focal: tuple[float, float]
    center: tuple[float, float]
    radial: tuple[float, ...] = ()
    divisor: tuple[float, ...] = ()
    tangential: tuple[float, float] = (0.0, 0.0)
    fisheye: bool = False
    crop: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not all(0 < side < 2**31 for side in self.size):
            raise ValueError(f"the image size is {self.size[0]:g}×{self.size[1]:g}")

    @property
    def is_distorted(self) -> bool:
        return any((*self.radial, *self.divisor, *self.tangential))

    def resized(self, size: tuple[float, float]) -> "Lens":
        x, y = size[0] / self.size[0], size[1] / self.size[1]
        focal = (self.focal[0] * x, self.focal[1] * y)
        center = (self.center[0] * x, self.center[1] * y)
        return replace(self, size=size, focal=focal, center=center)

    def rays(self, x: Coordinates, y: Coordinates) -> tuple[Coordinates, Coordinates]:
        """The rays through pixel positions, leaving distortion aside."""
        return (x - self.center[0]) / self.focal[0], (y - self.center[1]) / self.focal[1]

    def pixels(self, u: Coordinates, v: Coordinates) -> tuple[Coordinates, Coordinates]:
        """Where rays land in the photo."""
        squared = u * u + v * v
        p1, p2 = self.tangential
        gain = self.radial_gain(squared) + 2 * (p1 * v + p2 * u)
        x, y = u * gain + p2 * squared, v * gain + p1 * squared
        return self.focal[0] * x + self.center[0], self.focal[1] * y + self.center[1]

    def radial_gain(self, squared: Coordinates) -> Coordinates:
        return polyval(squared, (1.0, *self.radial)) / polyval(squared, (1.0, *self.divisor))

    def in_front(self) -> Bool[np.ndarray, "H W"] | None:
        """The pixels within 90° of the axis, which alone can be drawn. None if that is all."""
        if not self.fisheye:
            return None
        width, height = self.size
        u, v = self.rays(np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5)
        in_front = u * u + v * v < (math.pi / 2) ** 2
        return None if in_front.all() else in_front

    def in_circle(self) -> Bool[np.ndarray, "H W"] | None:
        """The pixels of the photo that lie within its image circle. None if it has none."""
        if self.crop is None:
            return None
        x, y = ((np.arange(side) + 0.5) / side - 0.5 for side in self.size)
        return np.hypot(x / self.crop[0], y[:, None] / self.crop[1]) <= 1


def same_aspect(size: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Whether the aspect ratios agree, to 1% and a pixel of rounding on each side."""
    slack = 0.01 + 1 / min(size) + 1 / min(other)
    return abs(np.log(size[0] * other[1] / (size[1] * other[0]))) <= slack


def check_calibration(lens: Lens) -> None:
    """Refuses the values that a calibration leaves when it diverges."""
    if not all(1e-6 < focal < 1e12 for focal in lens.focal):
        raise ValueError(f"the focal length is ({lens.focal[0]:g}, {lens.focal[1]:g})")
    for value in (*lens.center, *lens.radial, *lens.divisor, *lens.tangential):
        if not abs(value) < 1e12:
            raise ValueError(f"a lens parameter is {value:g}")
    narrowest = _zoomed(lens, _MAX_ZOOM)
    if lens.is_distorted and not _sees_all(lens, *narrowest.rays(*_border(*lens.size))):
        raise ValueError("the lens distortion is too strong to be real")


@functools.lru_cache(maxsize=256)
def undistorted(lens: Lens) -> Lens:
    """The widest lens of the same size, free of distortion, that sees only what `lens` saw.

    The size is kept so that photos of one size still share one compiled program, however their
    distortions differ.
    """
    if not lens.is_distorted:
        return lens
    x, y = _border(*lens.size)
    too_wide, fitting = 1 / _MAX_ZOOM, _MAX_ZOOM
    if lens.fisheye:
        # Once the whole front hemisphere is in view, a wider view only loses resolution.
        nearest_edge = float(np.hypot(*lens.rays(x, y)).min())
        too_wide = max(too_wide, min(1.0, nearest_edge / (math.pi / 2)))
    for _ in range(_BISECTIONS):
        zoom = math.sqrt(too_wide * fitting)
        if _sees_all(lens, *_zoomed(lens, zoom).rays(x, y)):
            fitting = zoom
        else:
            too_wide = zoom
    return _zoomed(lens, fitting)


def _border(width: float, height: float) -> tuple[Coordinates, Coordinates]:
    """Samples along the centres of the outermost pixels."""
    along, corners = np.linspace(0, 4, 4 * _SAMPLES_PER_SIDE - 3), range(5)
    x = np.interp(along, corners, [0.5, width - 0.5, width - 0.5, 0.5, 0.5])
    y = np.interp(along, corners, [0.5, 0.5, height - 0.5, height - 0.5, 0.5])
    return x, y


def _zoomed(lens: Lens, zoom: float) -> Lens:
    """Drops the distortion and zooms about the middle of the picture."""
    (width, height), (x, y) = lens.size, lens.center
    focal = (lens.focal[0] * zoom, lens.focal[1] * zoom)
    center = (width / 2 + (x - width / 2) * zoom, height / 2 + (y - height / 2) * zoom)
    return replace(lens, focal=focal, center=center, radial=(), divisor=(), tangential=(0.0, 0.0))


@np.errstate(all="ignore")
def _sees_all(lens: Lens, u: Coordinates, v: Coordinates) -> bool:
    """Whether every ray within the outline `u`, `v` has a place of its own in the photo."""
    if lens.fisheye:
        to_front = np.minimum(1, math.pi / 2 / np.hypot(u, v))
        u, v = u * to_front, v * to_front
    # Past its calibrated range a polynomial turns back, and would show the same pixels twice.
    radii = np.linspace(0, np.hypot(u, v).max(), 256)
    if not np.all(np.diff(radii * lens.radial_gain(radii**2)) >= 0):
        return False
    x, y = lens.pixels(u, v)
    width, height = lens.size
    return bool(np.min([x, width - x, y, height - y]) >= _MARGIN)
