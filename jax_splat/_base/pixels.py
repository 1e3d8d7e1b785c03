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


def contact_sheet(images: Array | np.ndarray) -> bytes:
    """A PNG of the first three channels of a picture, or of the first few of a batch in a grid."""
    # Here, since `import jax_splat` is to stay light.
    from PIL import Image

    shown = np.asarray(images.reshape(-1, *images.shape[-3:])[:_MOST_SHOWN, ..., :3], np.float32)
    count, height, width, channels = shown.shape
    columns = math.ceil(math.sqrt(count))
    cells = np.zeros((count + -count % columns, height, width, 3), np.uint8)
    cells[:count, ..., : 2 if channels == 2 else 3] = to_bytes(np.nan_to_num(shown))
    sheet = cells.reshape(-1, columns, height, width, 3).swapaxes(1, 2)
    file = io.BytesIO()
    Image.fromarray(sheet.reshape(-1, columns * width, 3)).save(file, "PNG")
    return file.getvalue()
