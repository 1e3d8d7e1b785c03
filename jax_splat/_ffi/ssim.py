"""The kernel behind the trainer's SSIM, whose window is a Gaussian of 11×11 pixels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Bool, Float

from jax_splat._base.checks import MAX_CHANNELS, static_int
from jax_splat._ffi.kernel import call_kernel
from jax_splat._sharding.explicit import unsharded

# Equal to kTaps in kernels/training/window.h.
WINDOW = 11

_Picture = Float[Array, "H W C"]
_Mask = Bool[Array, "H W"] | None


@jax.custom_jvp
def dissimilarity(image: _Picture, photo: _Picture, mask: _Mask) -> Float[Array, ""]:
    """The mean of 1 − SSIM over the windows that fit in the mask, for float32. Zero with none."""
    return _compared(image, photo, mask, wants_gradient=False)[0]


def _jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    image, photo, mask = primals
    value, total = None, jnp.float32(0)
    # SSIM is symmetric, so one kernel gives either gradient.
    for pair, tangent in (((image, photo), tangents[0]), ((photo, image), tangents[1])):
        if not isinstance(tangent, SymbolicZero):
            value, gradient = _compared(*pair, mask, wants_gradient=True)
            total += jnp.sum(gradient * tangent)
    return dissimilarity(*primals) if value is None else value, total


dissimilarity.defjvp(_jvp, symbolic_zeros=True)


def _compared(
    image: _Picture, photo: _Picture, mask: _Mask, *, wants_gradient: bool
) -> tuple[Float[Array, ""], Any]:
    height, width, channels = image.shape
    channels = static_int("the number of channels", channels, 1, MAX_CHANNELS)
    hidden = [] if mask is None else [jnp.broadcast_to(jnp.float32(~mask)[..., None], image.shape)]
    planes = jnp.stack([unsharded(x).reshape(height, -1) for x in (image, photo, *hidden)])
    windows = height - (WINDOW - 1), (width - (WINDOW - 1)) * channels
    shapes = {"dissimilarities": windows, "slopes": (3, *windows)}
    shapes |= {"gradient": planes.shape[1:]} if wants_gradient else {}
    found = call_kernel(
        "ssim",
        (("channels", np.int64(channels)), ("is_masked", np.int64(mask is not None))),
        {"planes": planes},
        {name: jax.ShapeDtypeStruct(shape, np.dtype("f4")) for name, shape in shapes.items()},
        batch_rank=0,
    )
    each = found["dissimilarities"]
    is_counted = each != -jnp.inf
    count = each.size if mask is None else jnp.maximum(jnp.sum(is_counted, dtype=jnp.float32), 1)
    gradient = found["gradient"].reshape(image.shape) / count if wants_gradient else None
    return jnp.sum(jnp.where(is_counted, each, 0)) / count, gradient
