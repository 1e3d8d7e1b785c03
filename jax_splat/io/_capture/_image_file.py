"""Opens image files with Pillow, under a limit of our own and with one-line errors."""

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from jax_splat._base.checks import MAX_SIDE

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")
# The most that a Camera can have. Phones take photos of 200 million.
_MAX_PIXELS = MAX_SIDE**2
# Besides OSError, Pillow's decoders report damage with any of these.
_DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    OverflowError,
    struct.error,
)
_LIMIT_LOCK = threading.Lock()


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            with _without_pillow_limit() as limit:
                image = Image.open(file, formats=_FORMATS)
            # A program that has raised Pillow's limit has raised this one too.
            if limit is None or image.width * image.height <= max(_MAX_PIXELS, 2 * limit):
                yield image
                return
        except UnidentifiedImageError:
            raise ValueError(
                f"{path} is not a JPEG, PNG, WebP, TIFF, BMP or PPM image: convert or remove it."
            ) from None
        except _DECODE_ERRORS as error:
            raise ValueError(f"{path} is damaged ({error}): replace or remove it.") from None
    raise ValueError(
        f"{path} is {image.width}×{image.height}, past the limit of {_MAX_PIXELS:,} pixels: "
        "shrink it."
    )


def load(image: Image.Image) -> None:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        with _without_pillow_limit():  # Which this format checks again as it takes its memory.
            image.load_prepare()
    image.load()


@contextmanager
def _without_pillow_limit() -> Iterator[int | None]:
    """The limit is the whole program's, so it is lifted only while a header is read."""
    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield limit
        finally:
            Image.MAX_IMAGE_PIXELS = limit
