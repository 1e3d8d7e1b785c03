"""What Python knows of each lens in kernels/lenses."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array


@dataclasses.dataclass(frozen=True)
class Lens:
    """The geometry of a camera model.

    Attributes:
        radius: How far from the centre a ray at this angle lands, in focal lengths.
        widest_degrees: The bound on a vertical field of view.
        reaches_90_degrees: Whether `radius` is finite at a right angle to the axis.
        is_central: Whether rays leave one point. If not, `focal` is per unit of the world.
        coefficient_counts: The lengths that `Camera.distortion` may have.
    """

    radius: Callable[[Array], Array] = jnp.tan
    widest_degrees: int = 180
    reaches_90_degrees: bool = False
    is_central: bool = True
    coefficient_counts: tuple[int, ...] = ()


LENSES = {
    "pinhole": Lens(coefficient_counts=(4, 5, 8)),
    "orthographic": Lens(is_central=False),
    "fisheye": Lens(jnp.asarray, 360, reaches_90_degrees=True, coefficient_counts=(4,)),
    "equirectangular": Lens(jnp.asarray, reaches_90_degrees=True),
}


def lens_of(model: str) -> Lens:
    if not isinstance(model, str) or model not in LENSES:
        raise ValueError(f"model is {model!r}: pass one of {', '.join(map(repr, LENSES))}.")
    return LENSES[model]
