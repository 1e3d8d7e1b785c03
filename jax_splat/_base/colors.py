"""Reads a background colour from its CSS name or code, and converts colours."""

import numpy as np
from jaxtyping import Float
from PIL import ImageColor

from jax_splat._base.arguments import argument


def color_code(name: str, wanted: str = "a name such as white, or a code such as '#203040'") -> str:
    """One spelling for each colour, such as '#ffffff' for white."""
    try:
        channels = ImageColor.getrgb(str(name))
    except ValueError:
        channels = ()
    if len(channels) != 3 or max(channels) > 255:
        raise ValueError(f"{argument('background')} is {name!r}: pass {wanted}.")
    return f"#{bytes(channels).hex()}"


def levels(code: str) -> Float[np.ndarray, "3"]:
    return np.array(ImageColor.getrgb(code), np.float32) / 255


def linear_from_srgb(srgb: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
