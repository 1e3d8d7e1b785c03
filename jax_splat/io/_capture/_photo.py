"""Image files: their size from the header, and their pixels on demand."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Num
from PIL import ExifTags, Image

from jax_splat.io._capture._image_file import load, opened
from jax_splat.io._capture._lens import Size, same_aspect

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
# From here up, a photo takes a quarter of a gigabyte each time that it is copied.
_HUGE_PIXELS = 2**26
_HUGE_DECODES = threading.Semaphore(2)


@dataclass(frozen=True)
class Photo:
    """An image file, in its stored pixel order unless `turn` is set. `size` is after the turn."""

    path: Path
    size: Size
    turn: Image.Transpose | None = None

    @classmethod
    def measure(cls, path: Path) -> "Photo":
        with opened(path) as image:
            return cls(path.absolute(), _stored_size(image))

    def has_aspect_of(self, size: tuple[float, float]) -> bool:
        return same_aspect(self.size, size)

    def oriented_like(self, size: tuple[float, float]) -> "Photo | None":
        """The photo the same way round as `size`, or None if that takes a turn that is unknown."""
        if self.has_aspect_of(size) or not self.has_aspect_of((size[1], size[0])):
            return self
        with opened(self.path) as image:
            orientation = _orientation(image)
        if orientation < 5:
            return None
        return Photo(self.path, (self.size[1], self.size[0]), _ORIENTATIONS[orientation][0])

    def memory_slot(self) -> AbstractContextManager:
        """To hold while the pixels are in use, so that few threads have a huge photo at once."""
        return _HUGE_DECODES if self._is_huge else nullcontext()

    def colors(self, least_width: float) -> Image.Image:
        """8-bit RGB, or RGBA if the file has transparency. The decoder shrinks a huge JPEG."""
        # Only by a factor of both sides, or the last row and column would be short.
        most = self.size[0] / least_width if self._is_huge else 1
        factors = [k for k in (2, 4, 8) if k <= most and not any(side % k for side in self.size)]
        image = self._decoded(max(factors, default=1))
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

    def grey(self) -> Num[np.ndarray, "H W"]:
        """The levels as they are stored, and 0 where the image is transparent."""
        image = self._decoded()
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)
        red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
        if not (np.array_equal(red, green) and np.array_equal(red, blue)):
            raise ValueError(f"{self.path} is in colour: save its values as grey levels or .npy.")
        return red * (alpha > 0)

    @property
    def _is_huge(self) -> bool:
        return self.size[0] * self.size[1] > _HUGE_PIXELS

    def _decoded(self, shrink: int = 1) -> Image.Image:
        with opened(self.path) as image:
            size = _stored_size(image)
            # Pillow stands a TIFF upright as it loads it, and leaves other formats as stored.
            applied = _orientation(image) if image.format == "TIFF" else 1
            if shrink > 1:
                image.draft(None, (max(1, size[0] // shrink), max(1, size[1] // shrink)))
            load(image)
        if (size if self.turn is None else size[::-1]) != self.size:
            raise ValueError(f"{self.path} has changed size: load the capture again.")
        if applied in _ORIENTATIONS:
            image = image.transpose(_ORIENTATIONS[applied][1])
        return image if self.turn is None else image.transpose(self.turn)


def uprighting(orientation: object) -> Image.Transpose | None:
    """What stands stored pixels upright, given their EXIF orientation."""
    return next((turns[0] for key, turns in _ORIENTATIONS.items() if key == orientation), None)


def _is_bright(levels: Num[np.ndarray, "H W"]) -> Bool[np.ndarray, "H W"]:
    """Beside white, what is nearly black is the noise of an earlier JPEG. Alone, it is a label."""
    brightest = levels.max()
    has_white = brightest > 127 or levels.dtype.kind == "f"
    return levels > brightest / 4 if has_white else levels != 0


def _stored_size(image: Image.Image) -> Size:
    width, height = image.size
    is_turned = image.format == "TIFF" and _orientation(image) >= 5
    return (height, width) if is_turned else (width, height)


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _ORIENTATIONS else 1
