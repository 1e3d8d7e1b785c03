"""How far a picture is from its photo."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jax_splat import Rendering
from jax_splat.train._ssim import check_pictures, masked_mean, ssim
from jax_splat.train._target import Target

# Equal pictures score 100 dB, since JSON has no infinity.
_LEAST_SQUARED_ERROR = 1e-10


def photometric_loss(
    rendering: Rendering, target: Target, *, ssim_share: float = 0.2
) -> Float[Array, ""]:
    """`0.8·L1 + 0.2·(1 − SSIM)` over the pixels of one view that its mask keeps."""
    dissimilarity = 1 - ssim(rendering.image, target.photo, target.mask)
    error = masked_mean(jnp.abs(rendering.image - target.photo), target.mask)
    return (1 - ssim_share) * error + ssim_share * dissimilarity


def psnr(
    image: Float[Array, "H W C"],
    photo: Float[Array, "H W C"],
    mask: Bool[Array, "H W"] | None = None,
) -> Float[Array, ""]:
    """In decibels, up to 100, for two pictures whose values run from 0 to 1."""
    check_pictures(image, photo, mask)
    error = masked_mean((jnp.float32(image) - photo) ** 2, mask)
    return -10 * jnp.log10(jnp.maximum(error, _LEAST_SQUARED_ERROR))
