"""Rounds pictures to the bytes that files and screens take."""

import io
import math
from typing import TypeVar

import numpy as np
from jaxtyping import Array

_Picture = TypeVar("_Picture", Array, np.ndarray)
_MOST_SHOWN = 16


def to_bytes(picture: _Picture) -> _Picture:
    """From 0 to 1 to uint8. A NumPy array stays on the host."""
    return (255 * picture.clip(0, 1)).round().astype(np.uint8)


def to_rgb_bytes(picture: Array | np.ndarray) -> np.ndarray:
    """Of the first three channels. One is grey, and two are red and green."""
    levels = to_bytes(np.nan_to_num(np.asarray(picture[..., :3], np.float32)))
    rgb = np.zeros((*levels.shape[:-1], 3), np.uint8)
    rgb[..., : 2 if levels.shape[-1] == 2 else 3] = levels
    return rgb


def contact_sheet(images: Array | np.ndarray) -> bytes:
    """A PNG of a picture, or of the first few of a batch in a grid."""
    # Here, since `import jax_splat` is to stay light.
    from PIL import Image

    shown = to_rgb_bytes(images.reshape(-1, *images.shape[-3:])[:_MOST_SHOWN])
    count, height, width, _ = shown.shape
    columns = math.ceil(math.sqrt(count))
    cells = np.pad(shown, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    sheet = cells.reshape(-1, columns, height, width, 3).swapaxes(1, 2)
    file = io.BytesIO()
    Image.fromarray(sheet.reshape(-1, columns * width, 3)).save(file, "PNG")
    return file.getvalue()
