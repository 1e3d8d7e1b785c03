"""Image files: their size from the header, and their pixels on demand."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Num
from PIL import ExifTags, Image, UnidentifiedImageError

from jax_splat.io._capture._lens import Size

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")
_Transpose = Image.Transpose
# For each EXIF orientation: what stands the stored pixels upright, and what undoes that.
_ORIENTATIONS = {
    2: (_Transpose.FLIP_LEFT_RIGHT, _Transpose.FLIP_LEFT_RIGHT),
    3: (_Transpose.ROTATE_180, _Transpose.ROTATE_180),
    4: (_Transpose.FLIP_TOP_BOTTOM, _Transpose.FLIP_TOP_BOTTOM),
    5: (_Transpose.TRANSPOSE, _Transpose.TRANSPOSE),
    6: (_Transpose.ROTATE_270, _Transpose.ROTATE_90),
    7: (_Transpose.TRANSVERSE, _Transpose.TRANSVERSE),
    8: (_Transpose.ROTATE_90, _Transpose.ROTATE_270),
}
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


@dataclass(frozen=True)
class Photo:
    """An image file, in its stored pixel order unless `turn` is set. `size` is after the turn."""

    path: Path
    size: Size
    turn: Image.Transpose | None = None

    @classmethod
    def measure(cls, path: Path) -> "Photo":
        with _opened(path) as image:
            return cls(path.absolute(), _stored_size(image))

    def has_aspect_of(self, size: tuple[float, float]) -> bool:
        """Whether the aspect ratios agree, to 1% and a pixel of rounding on each side."""
        (width, height), (other_width, other_height) = self.size, size
        slack = 0.01 + 1 / min(self.size) + 1 / min(size)
        return abs(np.log(width * other_height / (height * other_width))) <= slack

    def oriented_like(self, size: tuple[float, float]) -> "Photo | None":
        """The photo the same way round as `size`, or None if that takes a turn that is unknown."""
        if self.has_aspect_of(size) or not self.has_aspect_of((size[1], size[0])):
            return self
        with _opened(self.path) as image:
            orientation = _orientation(image)
        if orientation < 5:
            return None
        return Photo(self.path, (self.size[1], self.size[0]), _ORIENTATIONS[orientation][0])

    def colors(self) -> Image.Image:
        """8-bit RGB, or RGBA if the file has transparency."""
        image = self._decoded()
        if image.mode.startswith(("I", "F")):
            levels = np.asarray(image)
            if image.mode == "F" or levels.min() < 0 or levels.max() > 65_535:
                raise ValueError(f"{self.path} has 32-bit pixels: convert it to 8 or 16 bits.")
            image = Image.fromarray(((levels.astype(np.uint32) + 128) // 257).astype(np.uint8))
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return image if image.mode == mode else image.convert(mode)

    def as_mask(self) -> Bool[np.ndarray, "H W"]:
        """True where the image is not transparent or, if it is opaque, not black."""
        image = self._decoded()
        if image.has_transparency_data and not image.mode.startswith(("I", "F")):
            alpha = np.asarray(image.convert("RGBA").getchannel("A"))
            if alpha.min() < 255:
                return _is_bright(alpha)
        is_grey = image.mode.startswith(("L", "I", "F")) and len(image.getbands()) == 1
        levels = np.asarray(image) if is_grey else np.asarray(image.convert("RGB")).max(axis=-1)
        # Lossy compression speckles the black around every edge.
        is_lossy = self.path.suffix.lower() in (".jpg", ".jpeg", ".webp")
        return levels > levels.max() // 2 if is_lossy else _is_bright(levels)

    def _decoded(self) -> Image.Image:
        with _opened(self.path) as image:
            # Pillow stands a TIFF upright as it loads it, and leaves other formats as stored.
            applied = _orientation(image) if image.format == "TIFF" else 1
            image.load()
        if applied in _ORIENTATIONS:
            image = image.transpose(_ORIENTATIONS[applied][1])
        if self.turn is not None:
            image = image.transpose(self.turn)
        if image.size != self.size:
            raise ValueError(f"{self.path} has changed size: load the capture again.")
        return image


def _is_bright(levels: Num[np.ndarray, "H W"]) -> Bool[np.ndarray, "H W"]:
    """Beside white, what is nearly black is the noise of an earlier JPEG. Alone, it is a label."""
    brightest = levels.max()
    has_white = brightest > 127 or levels.dtype.kind == "f"
    return levels > brightest / 4 if has_white else levels != 0


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            yield Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError(
                f"{path} is not a JPEG, PNG, WebP, TIFF, BMP or PPM image: convert or remove it."
            ) from None
        except Image.DecompressionBombError:
            raise ValueError(
                f"{path} has more pixels than Pillow allows: shrink it, or raise "
                "PIL.Image.MAX_IMAGE_PIXELS."
            ) from None
        except _DECODE_ERRORS as error:
            raise ValueError(f"{path} is damaged ({error}): replace or remove it.") from None


def _stored_size(image: Image.Image) -> Size:
    width, height = image.size
    is_turned = image.format == "TIFF" and _orientation(image) >= 5
    return (height, width) if is_turned else (width, height)


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _ORIENTATIONS else 1
