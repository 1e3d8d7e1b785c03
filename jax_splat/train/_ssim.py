"""Structural similarity, with the Gaussian window of Wang et al. (2004)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

WINDOW = 11
_SIGMA = 1.5
_LUMINANCE_FLOOR, _CONTRAST_FLOOR = 0.01**2, 0.03**2

_TAPS = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / _SIGMA) ** 2)
_TAPS = (_TAPS / _TAPS.sum()).astype(np.float32)


def ssim(
    image: Float[Array, "H W C"],
    photo: Float[Array, "H W C"],
    mask: Bool[Array, "H W"] | None = None,
) -> Float[Array, ""]:
    """The mean SSIM of two pictures whose values run from 0 to 1.

    It is taken over the 11×11 windows that lie wholly inside the picture and the mask, and is 1
    where there are none.
    """
    height, width, channels = check_pictures(image, photo, mask)
    if min(height, width) < WINDOW:
        return jnp.float32(1)
    # Rows of interleaved channels are long runs of memory, which vectorise.
    x, y = (jnp.float32(picture).reshape(height, -1) for picture in (image, photo))
    mean_x, squares, product = _blur(jnp.stack([x, x * x + y * y, x * y]), channels)
    mean_y = _blur(y, channels)
    mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    similarity = (
        (2 * mean_product + _LUMINANCE_FLOOR) * (2 * (product - mean_product) + _CONTRAST_FLOOR)
    ) / ((mean_squares + _LUMINANCE_FLOOR) * (squares - mean_squares + _CONTRAST_FLOOR))
    if mask is None:
        return jnp.mean(similarity)
    is_whole = _blur(jnp.float32(~mask), 1) == 0
    return 1 - masked_mean((1 - similarity).reshape(*is_whole.shape, channels), is_whole)


def masked_mean(values: Float[Array, "H W C"], mask: Bool[Array, "H W"] | None) -> Float[Array, ""]:
    """Zero for an empty mask."""
    if mask is None:
        return jnp.mean(values)
    count = jnp.maximum(jnp.sum(mask, dtype=jnp.float32), 1) * values.shape[-1]
    return jnp.sum(jnp.where(mask[..., None], values, 0)) / count


def check_pictures(image: Array, photo: Array, mask: Array | None) -> tuple[int, ...]:
    if image.ndim != 3 or image.shape != photo.shape:
        raise ValueError(
            f"image has shape {list(image.shape)} and photo {list(photo.shape)}: pass two of the "
            "same [H, W, C], and use jax.vmap for several."
        )
    if not all(jnp.issubdtype(picture.dtype, jnp.floating) for picture in (image, photo)):
        raise TypeError(
            f"image is {image.dtype} and photo {photo.dtype}: pass floats from 0 to 1, such as "
            "photo / 255."
        )
    if mask is not None and (mask.shape != image.shape[:2] or mask.dtype != bool):
        raise ValueError(
            f"mask is {mask.dtype}{list(mask.shape)}: pass bool{list(image.shape[:2])}."
        )
    return image.shape


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _blur(rows: Float[Array, "*B H WC"], channels: int) -> Float[Array, "*B h wC"]:
    """Sums of shifted slices, which XLA fuses. Its convolutions are many times slower here."""
    for axis, stride in ((-2, 1), (-1, channels)):
        # Or XLA would compute the input again for every tap.
        rows = jax.lax.optimization_barrier(rows)
        length = rows.shape[axis] - (WINDOW - 1) * stride
        rows = sum(
            tap * jax.lax.slice_in_dim(rows, i * stride, i * stride + length, axis=axis)
            for i, tap in enumerate(_TAPS)
        )  # pyright: ignore[reportAssignmentType]
    return jax.lax.optimization_barrier(rows)


def _blur_backward(channels: int, _: None, cotangent: Array) -> tuple[Array]:
    # The window is symmetric, so its transpose is the same blur over a padded picture.
    margins = [(0, 0)] * (cotangent.ndim - 2) + [(WINDOW - 1,) * 2, ((WINDOW - 1) * channels,) * 2]
    return (_blur(jnp.pad(cotangent, margins), channels),)


_blur.defvjp(lambda rows, channels: (_blur(rows, channels), None), _blur_backward)
