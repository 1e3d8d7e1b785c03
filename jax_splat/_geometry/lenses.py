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
        reaches_90_degrees: Whether that is finite at a right angle to the axis.
        is_central: Whether rays leave one point. If not, `focal` is per unit of the world.
    """

    radius: Callable[[Array], Array] = jnp.tan
    reaches_90_degrees: bool = False
    is_central: bool = True


LENSES = {
    "pinhole": Lens(),
    "orthographic": Lens(is_central=False),
    "fisheye": Lens(radius=lambda angle: angle, reaches_90_degrees=True),
}


def lens_of(model: str) -> Lens:
    if not isinstance(model, str) or model not in LENSES:
        raise ValueError(f"model is {model!r}: pass one of {', '.join(map(repr, LENSES))}.")
    return LENSES[model]
