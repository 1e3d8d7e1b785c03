"""`contributions` and `pick`: which Gaussians the pixels saw."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jax_splat._base.checks import static_int
from jax_splat._camera import Camera
from jax_splat._ffi.differentiable import run
from jax_splat._ffi.operands import corner_operand, ray_operands, scene_request, small_operand
from jax_splat._ffi.outputs import Outputs
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import DEFAULT_OPTIONS, Options
from jax_splat._window import Window

# Every four take another walk over the lists.
_MAX_PICKS = 256


class Contributions(eqx.Module):
    """What each Gaussian adds to an image, where `w` is its blending weight at a pixel.

    All three are 0 for a Gaussian that is not drawn.

    Attributes:
        total: The sum of `w·mask` over the pixels.
        largest: The largest `w·mask`, and at least 0.
        pixels: The number of pixels where `w·mask > 0`.
    """

    total: Float[Array, "*batch N"]
    largest: Float[Array, "*batch N"]
    pixels: Int[Array, "*batch N"]


class Picks(eqx.Module):
    """Each pixel's heaviest Gaussians, heaviest first and ties by index.

    Where a pixel has fewer, the index is −1 and the weight 0.
    """

    indices: Int[Array, "*batch H W count"]
    weights: Float[Array, "*batch H W count"]


def contributions(
    gaussians: Gaussians,
    camera: Camera,
    *,
    mask: Float[ArrayLike, "H W"] | Bool[ArrayLike, "H W"] | None = None,
    window: Window | None = None,
    options: Options = DEFAULT_OPTIONS,
    motion: Motion | None = None,
) -> Contributions:
    """How much each Gaussian adds to the picture that `render` draws. It has no derivative.

    Args:
        mask: A factor for each pixel of the picture, or of the window if there is one.
    """
    request, operands = scene_request(gaussians, camera, motion, Outputs(), window, options)
    operation = dataclasses.replace(request.operation("contributions"), has_derivatives=False)
    if mask is not None:
        size = (window or camera).height, (window or camera).width
        operands["mask"] = small_operand("mask", jnp.asarray(mask, jnp.float32), size, "masks")
    operands |= ray_operands(operation, camera, operands, window)
    found = run(operation, operands | {"window": corner_operand(window)})
    return Contributions(found["total"][: request.count], found["largest"], found["pixels"])


def pick(
    gaussians: Gaussians,
    camera: Camera,
    *,
    count: int = 1,
    window: Window | None = None,
    options: Options = DEFAULT_OPTIONS,
    motion: Motion | None = None,
) -> Picks:
    """Finds the Gaussians that weigh most at each pixel of a render. It has no derivative.

    Args:
        count: How many to give for each pixel, up to 256.
    """
    request, operands = scene_request(gaussians, camera, motion, Outputs(), window, options)
    request = dataclasses.replace(request, picks=static_int("count", count, 1, _MAX_PICKS))
    operation = dataclasses.replace(request.operation("pick"), has_derivatives=False)
    operands |= ray_operands(operation, camera, operands, window)
    found = run(operation, operands | {"window": corner_operand(window)})
    return Picks(found["indices"], found["weights"])
