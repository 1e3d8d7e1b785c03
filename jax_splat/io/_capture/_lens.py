"""A photo's lens, as a capture's files state it."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from jax_splat._geometry.distortion import Distortion

Size = tuple[int, int]  # Width and height.
Coordinates = Float[np.ndarray, "..."]


@dataclass(frozen=True)
class Lens:
    """Intrinsics in pixels, with OpenCV's distortion. The first pixel's centre is (0.5, 0.5).

    A ray is `(x/z, y/z)`, or for a fisheye the same direction with the angle off the axis as its
    length. `crop` has the radii of a fisheye's image circle, about the middle, as shares of the
    width and height.
    """

    size: tuple[float, float]
    focal: tuple[float, float]
    center: tuple[float, float]
    radial: tuple[float, ...] = ()
    divisor: tuple[float, ...] = ()
    tangential: tuple[float, float] = (0.0, 0.0)
    fisheye: bool = False
    crop: tuple[float, float] | None = None
    panorama: bool = False

    def __post_init__(self) -> None:
        if not all(0 < side < 2**31 for side in self.size):
            raise ValueError(f"the image size is {self.size[0]:g}×{self.size[1]:g}")

    @classmethod
    def of_panorama(cls, size: tuple[float, float]) -> "Lens":
        """The whole sphere, whatever the picture's proportions."""
        width, height = size
        return cls(
            size, (width / math.tau, height / math.pi), (width / 2, height / 2), panorama=True
        )

    @property
    def model(self) -> str:
        return "equirectangular" if self.panorama else "fisheye" if self.fisheye else "pinhole"

    @property
    def distortion(self) -> Distortion:
        return Distortion(self.radial, self.divisor, self.tangential)

    @property
    def fold(self) -> float:
        """The length of ray from which the distortion turns back."""
        return _fold(self.distortion)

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

    def places(self) -> tuple[Coordinates, Coordinates]:
        """`rays` for all pixels, as a row and a column."""
        width, height = self.size
        return self.rays(np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5)

    def pixels(self, u: Coordinates, v: Coordinates) -> tuple[Coordinates, Coordinates]:
        """Where rays land in the photo."""
        x, y = self.distortion(u, v)
        return self.focal[0] * x + self.center[0], self.focal[1] * y + self.center[1]

    def within(self, angle: float) -> Bool[np.ndarray, "H W"] | None:
        """The pixels short of the fold and, in a fisheye, of this angle. None if that is all."""
        longest = min(self.fold, angle if self.fisheye else math.inf)
        if longest == math.inf:
            return None
        # The fold may be where the divisor reaches zero, and the picture has no end.
        longest *= 1 - 1e-5 * self.is_distorted
        is_within = np.hypot(*self.places()) < longest * self.distortion.gain(longest**2)
        return None if is_within.all() else is_within

    def in_circle(self) -> Bool[np.ndarray, "H W"] | None:
        """The pixels of the photo that lie within its image circle. None if it has none."""
        if self.crop is None:
            return None
        x, y = ((np.arange(side) + 0.5) / side - 0.5 for side in self.size)
        return np.hypot(x / self.crop[0], y[:, None] / self.crop[1]) <= 1


@functools.lru_cache(maxsize=256)
def _fold(distortion: Distortion) -> float:
    return float(distortion.fold())


def same_aspect(size: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Whether the aspect ratios agree, to 1% and a pixel of rounding on each side."""
    slack = 0.01 + 1 / min(size) + 1 / min(other)
    return abs(np.log(size[0] * other[1] / (size[1] * other[0]))) <= slack
