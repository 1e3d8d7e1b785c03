"""The kernel behind the trainer's SSIM: an 11×11 Gaussian window with a deviation of 1.5 pixels."""

import jax
import numpy as np
from jaxtyping import Array, Float

from jax_splat._base.checks import MAX_CHANNELS, static_int
from jax_splat._ffi.differentiable import Operation
from jax_splat._ffi.kernel import Kernel

# Equal to kTaps in kernels/common/blur.h.
WINDOW = 11


def blur(planes: Float[Array, "P H WC"], channels: int) -> Float[Array, "P h wC"]:
    """The mean under each window that fits, for float32 rows of interleaved channels."""
    channels = static_int("the number of channels", channels, 1, MAX_CHANNELS)
    count, rows, columns = planes.shape
    shape = count, rows - (WINDOW - 1), columns - (WINDOW - 1) * channels
    forward, backward = (
        Kernel("jax_splat_blur", (("channels", np.int32(channels)), ("margin", np.int32(n))), None)
        for n in (0, WINDOW - 1)
    )
    output = jax.ShapeDtypeStruct(shape, np.float32)
    return Operation(forward, backward, (output,), (), (), (), ())(planes)[0]
