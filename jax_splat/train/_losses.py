"""How far a picture is from its photo."""

import functools

import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool, Float

from jax_splat import Rendering
from jax_splat.train._ssim import check_pictures, masked_mean, ssim
from jax_splat.train._target import Target, composited, has_alpha

# Equal pictures score 100 dB, since JSON has no infinity.
_LEAST_SQUARED_ERROR = 1e-10
# Added to the variance of each channel, so that a grey or a flat picture has a best fit too.
_RIDGE = 1e-7


def photometric_loss(
    rendering: Rendering, target: Target, *, ssim_share: float = 0.2
) -> Float[Array, ""]:
    """`0.8·L1 + 0.2·(1 − SSIM)` over the pixels of one view that its mask keeps.

    The photo may be as `step` takes it: uint8, or RGBA, which goes over the target's background.
    """
    if target.photo.dtype == jnp.uint8 or has_alpha(target, rendering.image.shape[-1]):
        background = jnp.zeros(3) if target.background is None else target.background
        target = composited(target, background, rendering.image.shape[-1])
    dissimilarity = 1 - ssim(rendering.image, target.photo, target.mask)
    error = masked_mean(jnp.abs(rendering.image - target.photo), target.mask)
    return (1 - ssim_share) * error + ssim_share * dissimilarity


def color_corrected(
    image: Float[Array, "H W C"], photo: Float[Array, "H W C"], mask: Bool[Array, "H W"] | None
) -> Float[Array, "H W C"]:
    """The image after the affine map of its colours that fits the photo best, clipped to [0, 1]."""
    weights = jnp.ones(image.shape[:2]) if mask is None else jnp.float32(mask)
    weights /= jnp.maximum(jnp.sum(weights), 1)

    product = functools.partial(jnp.matmul, precision="highest")

    def mean(values: Array) -> Array:
        return jnp.einsum("hw,hw...->...", weights, values, precision="highest")

    centered, error = image - mean(image), photo - image
    covariance, wanted = (mean(centered[..., None] * x[..., None, :]) for x in (centered, error))
    # By conjugate gradients, since a GPU takes longer to load its solvers than to score a photo.
    matrix, _ = cg(lambda m: product(covariance, m) + _RIDGE * m, wanted)
    return jnp.clip(image + mean(error) + product(centered, matrix), 0, 1)


def psnr(
    image: Float[Array, "H W C"],
    photo: Float[Array, "H W C"],
    mask: Bool[Array, "H W"] | None = None,
) -> Float[Array, ""]:
    """The peak signal-to-noise ratio of two images with values from 0 to 1, in dB, up to 100."""
    check_pictures(image, photo, mask)
    return decibels(masked_mean((jnp.float32(image) - photo) ** 2, mask))


def decibels(mean_squared_error: Float[Array, ""] | float) -> Float[Array, ""]:
    return -10 * jnp.log10(jnp.maximum(mean_squared_error, _LEAST_SQUARED_ERROR))
