"""Structural similarity, with the Gaussian window of Wang et al. (2004)."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jax_splat._base.checks import check_fixed
from jax_splat._ffi.ssim import WINDOW, dissimilarity


def ssim(
    image: Float[Array, "H W C"],
    photo: Float[Array, "H W C"],
    mask: Bool[Array, "H W"] | None = None,
) -> Float[Array, ""]:
    """The mean structural similarity of two images whose values run from 0 to 1.

    It is taken over the 11×11 windows that lie wholly inside the image and the mask, and is 1
    where there are none.
    """
    height, width, _ = check_pictures(image, photo, mask)
    check_fixed("image", *image.shape)
    if min(height, width) < WINDOW:
        return jnp.float32(1)
    return 1 - dissimilarity(jnp.float32(image), jnp.float32(photo), mask)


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
