"""Shrinks photos, masks and other maps, and takes the distortion out of them."""

import numpy as np
from jaxtyping import Bool, Float32, Shaped, UInt8
from PIL import Image

from jax_splat.io._capture._lens import Lens, Size, same_aspect

# Bounds the coordinate arrays, which take far more memory than the pixels they address.
_STRIP_PIXELS = 2**16
# A blend that is further than this share from the nearest depth has crossed an edge.
_DEPTH_EDGE = 0.01


def resample_colors(image: Image.Image, lens: Lens, ideal: Lens) -> UInt8[np.ndarray, "H W C"]:
    """What `ideal` would have seen of a photo taken through `lens`, at the size of both."""
    size = _size(lens)
    if image.size == size and lens == ideal:
        return np.array(image)
    # With colour weighted by alpha, whatever hides under transparent pixels stays hidden.
    mode, weighted = image.mode, image.mode.replace("A", "a")
    image = image if weighted == mode else image.convert(weighted)
    image = image.resize(size, Image.Resampling.BICUBIC)
    if lens != ideal:
        image = Image.frombytes(weighted, size, _warp(np.asarray(image), lens, ideal).tobytes())
    return np.array(image.convert(mode))


def resample_mask(
    keep: Bool[np.ndarray, "h w"], lens: Lens, ideal: Lens
) -> Bool[np.ndarray, "H W"]:
    """As `resample_colors`. A pixel is kept only if those it is blended from are."""
    image = Image.fromarray(keep.astype(np.uint8) * np.uint8(255))
    levels = np.asarray(image.resize(_size(lens), Image.Resampling.BILINEAR))
    if lens != ideal:
        levels = _warp(levels[..., None], lens, ideal)[..., 0]
    return levels == 255


def resample_map(
    array: Shaped[np.ndarray, "h w *C"], turn: Image.Transpose | None, lens: Lens, ideal: Lens
) -> Shaped[np.ndarray, "H W *C"]:
    """As `resample_colors`. `turn` is the photo's, for a map that lies as its stored pixels do."""
    size, own = _size(lens), array.shape[1::-1]
    is_usable = array.ndim in (2, 3) and array.size > 0 and array.dtype.kind in "biuf"
    turn = None if is_usable and same_aspect(own, size) else turn
    if not (is_usable and same_aspect(own if turn is None else own[::-1], size)):
        raise ValueError(
            f"array is {array.dtype}{list(array.shape)}, and the view is {size[0]}×{size[1]}: pass "
            "numbers of shape [h, w] or [h, w, C], in the proportions of the photo."
        )
    is_photo = array.dtype == np.uint8 and array.shape[2:] in ((3,), (4,))

    def resampled(plane: np.ndarray, order: int) -> np.ndarray:
        return _resampled(_turned(plane, turn), lens, ideal, order)

    if is_photo:
        return resample_colors(_turned(array, turn), lens, ideal)
    rows = array.reshape(own[0] * own[1], *array.shape[2:])
    if array.dtype.kind != "f":
        return rows[resampled(np.arange(len(rows), dtype=np.int32).reshape(own[::-1]), 0)]
    planes = [resampled(plane, 1) for plane in np.moveaxis(np.atleast_3d(np.float32(array)), 2, 0)]
    return np.stack(planes, axis=2, dtype=array.dtype).reshape(size[::-1] + array.shape[2:])


def resample_depth(
    depth: Float32[np.ndarray, "h w"], turn: Image.Transpose | None, lens: Lens, ideal: Lens
) -> Float32[np.ndarray, "H W"]:
    """As `resample_map`, in any proportions. It blends neither across an edge nor with a 0."""
    size, own = _size(lens), depth.shape[::-1]
    is_stored = same_aspect(own[::-1], size) and not same_aspect(own, size)
    image, known = (_turned(x, turn if is_stored else None) for x in (depth, np.sign(depth)))
    nearest = _resampled(image, lens, ideal, 0)
    blended = _resampled(image, lens, ideal, 1) / np.maximum(
        _resampled(known, lens, ideal, 1), 1e-6
    )
    return np.where(np.abs(blended - nearest) < _DEPTH_EDGE * nearest, blended, nearest)


def _turned(pixels: np.ndarray, turn: Image.Transpose | None) -> Image.Image:
    return Image.fromarray(pixels) if turn is None else Image.fromarray(pixels).transpose(turn)


def _resampled(image: Image.Image, lens: Lens, ideal: Lens, order: int) -> np.ndarray:
    """One plane, by its nearest pixel or bilinearly."""
    how = Image.Resampling.BILINEAR if order else Image.Resampling.NEAREST
    plane = np.asarray(image.resize(_size(lens), how))
    return _warp(plane[..., None], lens, ideal, order)[..., 0] if lens != ideal else plane


def _size(lens: Lens) -> Size:
    return int(lens.size[0]), int(lens.size[1])


def _warp(
    pixels: Shaped[np.ndarray, "H W C"], lens: Lens, ideal: Lens, order: int = 1
) -> Shaped[np.ndarray, "H W C"]:
    # Imported here because it is slow to load, and many captures have no distortion.
    from scipy.ndimage import map_coordinates

    height, width, channels = pixels.shape
    warped = np.empty_like(pixels)
    columns, rows = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    step = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, step):
        u, v = ideal.rays(columns, rows[top : top + step])
        x, y = lens.pixels(u, v)
        # Only a fisheye past 90° is left to reach its fold, where the photo would show again.
        is_folded = lens.fisheye & (np.hypot(u, v) > max(lens.fold, np.pi / 2))
        indices = np.stack([y, x]) - 0.5
        for channel in range(channels):
            strip = warped[top : top + step, :, channel]
            map_coordinates(pixels[..., channel], indices, strip, order=order, mode="nearest")
            strip[is_folded] = 0
    return warped
