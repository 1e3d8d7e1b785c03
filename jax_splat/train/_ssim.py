"""Structural similarity, with the Gaussian window of Wang et al. (2004)."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jax_splat._base.checks import check_fixed
from jax_splat._ffi.blur import WINDOW, blur

_LUMINANCE_FLOOR, _CONTRAST_FLOOR = 0.01**2, 0.03**2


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
    check_fixed("image", *image.shape)
    if min(height, width) < WINDOW:
        return jnp.float32(1)
    # Rows of interleaved channels are long runs of memory, which vectorise.
    x, y = (jnp.float32(picture).reshape(height, -1) for picture in (image, photo))
    ignored = [] if mask is None else [jnp.repeat(jnp.float32(~mask), channels, axis=1)]
    # Apart, since training needs no gradient of the second stack.
    mean_x, squares, product = blur(jnp.stack([x, x * x + y * y, x * y]), channels)
    mean_y, *near_ignored = blur(jnp.stack([y, *ignored]), channels)
    mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    similarity = (
        (2 * mean_product + _LUMINANCE_FLOOR) * (2 * (product - mean_product) + _CONTRAST_FLOOR)
    ) / ((mean_squares + _LUMINANCE_FLOOR) * (squares - mean_squares + _CONTRAST_FLOOR))
    return 1 - masked_mean((1 - similarity)[..., None], near_ignored[0] == 0 if ignored else None)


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
