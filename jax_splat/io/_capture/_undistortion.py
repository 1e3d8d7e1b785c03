"""The distortion-free lens that stands in for a real one."""

import functools
import math
from dataclasses import replace

import numpy as np

from jax_splat.io._capture._lens import Coordinates, Lens

# No real lens needs its focal length changed by more than this to hide its distortion.
_MAX_ZOOM = 4.0
# Interpolation needs a pixel centre on each side. The hundredth is room for rounding.
_MARGIN = 0.49
_BISECTIONS = 22
_SAMPLES_PER_SIDE = 129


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


@functools.lru_cache(maxsize=256)
def lost_share(lens: Lens) -> float:
    """How much of a pinhole's photo lies outside the undistorted one."""
    if not lens.is_distorted:
        return 0
    border = _border(*lens.size)
    return 1 - _area(*lens.pixels(*undistorted(lens).rays(*border))) / (_area(*border) or 1)


def _area(x: Coordinates, y: Coordinates) -> float:
    """Within a closed outline."""
    return abs(float(np.trapezoid(y, x)))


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
    # Stored runs depend on the focal length that these samples give, so the exact fold will not do.
    radii = np.linspace(0, np.hypot(u, v).max(), 256)
    if not np.all(np.diff(radii * lens.distortion.gain(radii**2)) >= 0):
        return False
    x, y = lens.pixels(u, v)
    width, height = lens.size
    return bool(np.min([x, width - x, y, height - y]) >= _MARGIN)
