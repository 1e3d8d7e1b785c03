"""OpenCV's lens distortion, for NumPy's arrays and JAX's alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# The fold is sought among this many angles, and then among as many between two of those.
_SAMPLES = 2048
# A pinhole's rays land this many focal lengths out, a tenth of a degree short of a right angle.
_FARTHEST = 573.0
_RADII = np.tan(np.linspace(0, np.arctan(_FARTHEST), _SAMPLES))


class Distortion(NamedTuple):
    """Moves the place `(u, v)` at which an ideal lens puts a ray, in focal lengths.

    `radial` and `divisor` multiply r², r⁴, … above and below the fraction bar.
    """

    radial: Sequence[Any] = ()
    divisor: Sequence[Any] = ()
    tangential: Sequence[Any] = (0.0, 0.0)

    @classmethod
    def of(cls, coefficients: Any, *, fisheye: bool) -> "Distortion":
        """From `Camera.distortion`."""
        k = () if coefficients is None else tuple(coefficients)
        return cls(k) if fisheye or not k else cls(k[:2] + k[4:5], k[5:], k[2:4])

    def coefficients(self, *, fisheye: bool) -> tuple[float, ...] | None:
        """The shortest `Camera.distortion` that is this one, or None if there is no such."""
        radial, divisor = (*self.radial, 0, 0, 0, 0), (*self.divisor, 0, 0, 0)
        if fisheye:
            return None if any((*radial[4:], *divisor, *self.tangential)) else radial[:4]
        k = (*radial[:2], *self.tangential, radial[2], *divisor[:3])
        return None if any(radial[3:]) else k[: 8 if any(divisor) else 5 if radial[2] else 4]

    def __call__(self, u: Any, v: Any) -> tuple[Any, Any]:
        squared = u * u + v * v
        p1, p2 = self.tangential
        gain = self.gain(squared) + 2 * (p1 * v + p2 * u)
        return u * gain + p2 * squared, v * gain + p1 * squared

    def gain(self, squared: Any) -> Any:
        return _polynomial(self.radial, squared)[0] / _polynomial(self.divisor, squared)[0]

    def fold(self, xp: Any = np) -> Any:
        """The radius at which the radial map stops rising, or infinity. `xp` is NumPy or JAX's."""
        radii = xp.asarray(_RADII)
        first = xp.argmax(self._is_folded(radii))
        radii = xp.linspace(radii[first - 1], radii[first], _SAMPLES)
        # The last has been tested, and rounding must not acquit it.
        rises = xp.cumsum(self._is_folded(radii[:-1])) == 0
        return xp.where(first > 0, radii[xp.sum(rises)], xp.inf)

    def past_fold(self, xp: Any = np) -> Any:
        """A radius a little beyond `fold`, which takes a single reduction to find."""
        return xp.min(xp.where(self._is_folded(xp.asarray(_RADII)), _RADII, xp.inf))

    def past_reach(self, distance: Any, xp: Any = np) -> Any:
        """A radius beyond all those inside the fold that land within `distance` of the centre."""
        radii = xp.asarray(_RADII)
        nearest = radii * (self.gain(radii * radii) - 3 * xp.hypot(*self.tangential) * radii)
        is_within = (nearest <= distance) & (radii < self.past_fold(xp))
        return xp.max(xp.where(is_within, np.append(_RADII[1:], np.inf), 0))

    @np.errstate(all="ignore")
    def _is_folded(self, radii: Any) -> Any:
        squared = radii * radii
        above, d_above = _polynomial(self.radial, squared)
        below, d_below = _polynomial(self.divisor, squared)
        return (above + 2 * squared * (d_above - above * (d_below / below)) <= 0) | (below <= 0)


def _polynomial(coefficients: Sequence[Any], x: Any) -> tuple[Any, Any]:
    """`1 + k1·x + k2·x² + …` and its derivative, by Horner's rule."""
    *lower, value = 1.0, *coefficients
    slope = 0.0
    for coefficient in reversed(lower):
        value, slope = value * x + coefficient, slope * x + value
    return value, slope
