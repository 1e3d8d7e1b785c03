"""Settings that are fixed at compile time."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.core

from jax_splat._base.checks import static_bool, static_int
from jax_splat._base.pickles import set_state

FOOTPRINTS = ("projected", "ray", "surfel")
_BLUR = 0.3


class Options(eqx.Module):
    """How Gaussians are drawn. Every field is static: a new value compiles again.

    Attributes:
        near, far: Gaussians whose mean lies outside this range of depths are skipped.
        blur: Variance, in pixels², that is added to every footprint.
        antialias: Lowers opacity by as much as `blur` widened the footprint.
        max_alpha: The most that one Gaussian can cover a pixel.
        capacity: How many entries to reserve for each view's sorted lists of Gaussians. It changes
            speed and memory, never the result.
        deterministic: Bit-identical gradients from run to run, for a slower backward pass.
        radial: Depth is the distance from the camera, not camera z, in `near`, `far`, the order and
            the outputs. A fisheye then sees past 90°. An equirectangular camera is always radial.
        footprint: `"projected"` linearises the lens at each mean, as 3DGS does. `"ray"` takes each
            Gaussian's densest point on a pixel's ray, and `"surfel"` makes it a disc across its
            first two axes, as 2DGS does. `blur` and `antialias` belong to the first alone.
    """

    near: float = eqx.field(static=True)
    far: float = eqx.field(static=True)
    blur: float = eqx.field(static=True)
    antialias: bool = eqx.field(static=True)
    max_alpha: float = eqx.field(static=True)
    capacity: int | None = eqx.field(static=True)
    deterministic: bool = eqx.field(static=True)
    radial: bool = eqx.field(static=True, default=False)
    footprint: str = eqx.field(static=True, default="projected")

    __setstate__ = set_state

    def __init__(
        self,
        near: float = 0.01,
        far: float = 1e10,
        blur: float = _BLUR,
        antialias: bool = False,
        max_alpha: float = 0.999,
        capacity: int | None = None,
        deterministic: bool = False,
        *,
        radial: bool = False,
        footprint: str = "projected",
    ) -> None:
        self.near = _static_float("near", near)
        self.far = _static_float("far", far)
        self.blur = _static_float("blur", blur)
        self.antialias = static_bool("antialias", antialias)
        self.max_alpha = _static_float("max_alpha", max_alpha)
        self.capacity = None if capacity is None else static_int("capacity", capacity, 0)
        self.deterministic = static_bool("deterministic", deterministic)
        self.radial = static_bool("radial", radial)
        self.footprint = footprint
        if not isinstance(footprint, str) or footprint not in FOOTPRINTS:
            raise ValueError(
                f"footprint is {footprint!r}: pass one of {', '.join(map(repr, FOOTPRINTS))}."
            )
        if footprint != "projected" and (self.antialias or self.blur not in (0, _BLUR)):
            raise ValueError(
                f"the {footprint} footprint has no blur and no antialiasing: leave both out, or "
                'pass footprint="projected".'
            )
        if not self.near <= self.far:
            raise ValueError(f"near is {near} and far is {far}: pass near ≤ far.")
        if not 0 <= self.blur < math.inf:
            raise ValueError(f"blur is {blur}: pass a finite variance of 0 or more.")
        if not 0 < self.max_alpha <= 1:
            raise ValueError(f"max_alpha is {max_alpha}: pass a value above 0 and at most 1.")


def _static_float(name: str, value: Any) -> float:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} is traced, but options are static: pass a Python float.")
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is {value!r}: pass a Python float.") from None


DEFAULT_OPTIONS = Options()
