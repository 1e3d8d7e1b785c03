"""Rounds pictures to the bytes that files and screens take."""

from typing import TypeVar

import numpy as np
from jaxtyping import Array

_Picture = TypeVar("_Picture", Array, np.ndarray)


def to_bytes(picture: _Picture) -> _Picture:
    """From 0 to 1 to uint8. A NumPy array stays on the host."""
    return (255 * picture.clip(0, 1)).round().astype(np.uint8)
