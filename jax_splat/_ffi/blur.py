"""The kernel behind the trainer's SSIM: an 11×11 Gaussian window with a deviation of 1.5 pixels."""

import numpy as np
from jaxtyping import Array, Float

from jax_splat._base.checks import MAX_CHANNELS, static_int
from jax_splat._ffi.call import Operation
from jax_splat._ffi.differentiable import run
from jax_splat._ffi.table import Buffer, Role

# Equal to kTaps in kernels/training/blur.h.
WINDOW = 11


def blur(planes: Float[Array, "P H WC"], channels: int) -> Float[Array, "P h wC"]:
    """The mean under each window that fits, for float32 rows of interleaved channels."""
    channels = static_int("the number of channels", channels, 1, MAX_CHANNELS)
    count, rows, columns = planes.shape
    shape = count, rows - (WINDOW - 1), columns - (WINDOW - 1) * channels
    floats = np.dtype(np.float32)
    buffers = (
        Buffer("planes", planes.shape, floats, Role.INPUT),
        Buffer("blurred", shape, floats, Role.OUTPUT),
    )
    operation = Operation("blur", (("channels", np.int64(channels)),), buffers)
    return run(operation, {"planes": planes})["blurred"]
