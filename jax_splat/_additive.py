"""`render_additive`: an image as a plain sum of 2D Gaussians."""

import functools
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jax_splat._base.checks import kernel_operand
from jax_splat._ffi.differentiable import run
from jax_splat._ffi.operands import corner_operand, small_operand
from jax_splat._ffi.outputs import Outputs
from jax_splat._ffi.request import Request
from jax_splat._options import Options
from jax_splat._window import Window


def render_additive(
    sigmas: Float[ArrayLike, "N 3"],
    coords: Float[ArrayLike, "N 2"],
    colors: Float[ArrayLike, "N C"],
    *,
    height: int,
    width: int,
    dmax: Float[ArrayLike, ""] = 100.0,
    window: Window | None = None,
    capacity: int | None = None,
) -> Float[Array, "H W C"]:
    """Sums 2D Gaussians into one image, with GSASR's conventions. Use `jax.vmap` for more.

    It is differentiable, in both modes, with respect to `sigmas`, `coords` and `colors`. A row
    with σ ≤ 0, |ρ| ≥ 1 or a value that is not finite is skipped and gets zero gradient.

    Args:
        sigmas: `(σx, σy, ρ)`, with σ in the units of `coords`.
        coords: `(x, y)`, which are −1 at the first pixel of a side and 1 at its last.
        colors: What each Gaussian adds at its centre.
        dmax: A Gaussian adds nothing further than this from its centre in x or in y. It may be
            traced. Like every cut-off, it is held fixed in gradients.
        window: Draws only this part of the image.
        capacity: List entries to reserve. It changes speed and memory, never the result.
    """
    operand = functools.partial(kernel_operand, batch_of="images")
    shapes = operand("sigmas", sigmas, ("N", 3))
    count = len(shapes)
    centers, values = operand("coords", coords, (count, 2)), operand("colors", colors, (count, "C"))
    options = Options(capacity=capacity)
    request = Request(count, values.shape[1], height, width, options, Outputs(), window)
    operation = request.operation("additive")
    rows = {"sigmas": shapes, "coords": centers, "colors": values}
    others = {"window": corner_operand(window), "dmax": _dmax_operand(dmax)}
    return run(operation, rows | others)["image"]


def _dmax_operand(dmax: Any) -> Float[Array, ""]:
    if isinstance(dmax, numbers.Real):
        if not float(dmax) >= 0:
            raise ValueError(f"dmax is {dmax}: pass a distance of 0 or more.")
        return jnp.float32(min(float(dmax), float(np.finfo(np.float32).max)))
    if not isinstance(dmax, jax.Array | np.ndarray | np.generic):
        raise TypeError(f"dmax is {dmax!r}: pass a number, or math.inf for no limit.")
    distance = jnp.asarray(dmax, jnp.float32)
    return jax.lax.stop_gradient(small_operand("dmax", distance, (), "values of dmax"))
