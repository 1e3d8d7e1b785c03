"""Rounds a float32 gradient to its input's type, as the kernels do in kernels/stages/rows.h."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

# The fields whose gradients a normal can take past float16, at any scale of the loss.
GEOMETRY = ("means", "log_scales", "quats")


def saturated(gradient: Array, dtype: Any) -> Array:
    """What float16 cannot hold becomes the largest that it can.

    An infinity that arrives is kept, since loss scaling watches for it.
    """
    if dtype == jnp.float16:
        limit = float(jnp.finfo(dtype).max)
        gradient = jnp.where(jnp.isfinite(gradient), jnp.clip(gradient, -limit, limit), gradient)
    return gradient.astype(dtype)
