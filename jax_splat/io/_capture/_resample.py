"""Shrinks photos and masks, and takes the distortion out of them."""

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image

from jax_splat.io._capture._lens import Lens, Size

# Bounds the coordinate arrays, which take far more memory than the pixels they address.
_STRIP_PIXELS = 2**16


def resample_colors(image: Image.Image, lens: Lens, ideal: Lens) -> UInt8[np.ndarray, "H W C"]:
    """What `ideal` would have seen of a photo taken through `lens`, at the size of both."""
    size = _size(lens)
    if image.size == size and not lens.is_distorted:
        return np.array(image)
    # With colour weighted by alpha, whatever hides under transparent pixels stays hidden.
    mode, weighted = image.mode, image.mode.replace("A", "a")
    image = image if weighted == mode else image.convert(weighted)
    image = image.resize(size, Image.Resampling.BICUBIC)
    if lens.is_distorted:
        image = Image.frombytes(weighted, size, _warp(np.asarray(image), lens, ideal).tobytes())
    return np.array(image.convert(mode))


def resample_mask(
    keep: Bool[np.ndarray, "h w"], lens: Lens, ideal: Lens
) -> Bool[np.ndarray, "H W"]:
    """As `resample_colors`. A pixel is kept only if those it is blended from are."""
    image = Image.fromarray(keep.astype(np.uint8) * np.uint8(255))
    levels = np.asarray(image.resize(_size(lens), Image.Resampling.BILINEAR))
    if lens.is_distorted:
        levels = _warp(levels[..., None], lens, ideal)[..., 0]
    return levels == 255


def _size(lens: Lens) -> Size:
    return int(lens.size[0]), int(lens.size[1])


def _warp(
    pixels: UInt8[np.ndarray, "H W C"], lens: Lens, ideal: Lens
) -> UInt8[np.ndarray, "H W C"]:
    # Imported here because it is slow to load, and many captures have no distortion.
    from scipy.ndimage import map_coordinates

    height, width, channels = pixels.shape
    warped = np.empty_like(pixels)
    columns, rows = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    step = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, step):
        x, y = lens.pixels(*ideal.rays(columns, rows[top : top + step]))
        indices = np.stack([y, x]) - 0.5
        for channel in range(channels):
            strip = warped[top : top + step, :, channel]
            map_coordinates(pixels[..., channel], indices, strip, order=1, mode="nearest")
    return warped
