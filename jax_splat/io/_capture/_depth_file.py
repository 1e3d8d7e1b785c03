"""Depth maps on disk: grey images, and NumPy's .npy."""

import tokenize
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Num

from jax_splat.io._capture._lens import Size
from jax_splat.io._capture._photo import Photo

MILLIMETRE = 1e-3


@dataclass(frozen=True)
class DepthFile:
    """With no `unit`, integers count thousandths of the poses' unit, and floats whole ones."""

    path: Path
    unit: float | None = None

    def size(self) -> Size:
        """From the header."""
        return self._mapped().shape[::-1] if self._is_array else Photo.measure(self.path).size

    @np.errstate(all="ignore")
    def depths(self) -> Float32[np.ndarray, "h w"]:
        values = self._mapped() if self._is_array else Photo.measure(self.path).grey()
        unit = self.unit or (1 if values.dtype.kind == "f" else MILLIMETRE)
        return known_depths(np.asarray(values, np.float32) * np.float32(unit))

    @property
    def _is_array(self) -> bool:
        return self.path.suffix.lower() == ".npy"

    def _mapped(self) -> Num[np.ndarray, "h w"]:
        try:
            array = np.lib.format.open_memmap(self.path, mode="r")
        except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
            raise ValueError(
                f"{self.path} is no array of numbers, or is damaged ({error}): write it again with "
                "numpy.save."
            ) from None
        # Networks leave axes of size 1 for the batch and the channel.
        plane = array.squeeze() if array.ndim > 2 else array
        if plane.ndim != 2 or not plane.size or plane.dtype.kind not in "iuf":
            raise ValueError(
                f"{self.path} holds {array.dtype}{list(array.shape)}: save numbers of shape [H, W]."
            )
        return plane


def known_depths(depths: Num[np.ndarray, "H W"]) -> Float32[np.ndarray, "H W"]:
    """0 for all that is unknown."""
    return np.where(np.isfinite(depths) & (depths > 0), depths, 0).astype(np.float32)
