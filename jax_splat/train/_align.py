"""`align`: the pose from which a scene looks like a photo."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from jax_splat import Camera, Gaussians, Motion, Options, render
from jax_splat._geometry.lenses import lens_of
from jax_splat.train._normal_equations import Equations, damped_step, equations_by_level, strides_of
from jax_splat.train._ranges import check_whole
from jax_splat.train._slots import where_rows
from jax_splat.train._ssim import check_pictures
from jax_splat.train._target import Target, composited

_MAX_STEPS = 50
# A level is done when its step would move the picture by less than this many of its own pixels.
_FINEST_TOLERANCE, _COARSE_TOLERANCE = 0.02, 0.1
# As shares of the matrix's diagonal.
_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-5
_DAMPING_FACTOR = 10

# The picture less the photo, and the mask.
_Comparison = tuple[Float[Array, "H W C"], Bool[Array, "H W"] | None]


class Alignment(eqx.Module):
    """What `align` found.

    Attributes:
        camera: The given camera, at the pose that was found.
        converged: Whether the steps became too small to matter. From a start that is too far off,
            that can happen at a wrong pose, which a high `loss` gives away.
        loss: The Cauchy loss of the pixels' errors. For small errors it is their mean square.
        steps: How many times the image and its Jacobian were drawn.
    """

    camera: Camera
    converged: Bool[Array, ""]
    loss: Float[Array, ""]
    steps: Int[Array, ""]


def align(
    scene: Gaussians,
    camera: Camera,
    photo: Shaped[ArrayLike, "H W C"],
    *,
    mask: Bool[ArrayLike, "H W"] | None = None,
    background: Float[ArrayLike, " C"] | Sequence[float] | None = None,
    options: Options = Options(),  # noqa: B008  It is frozen.
    motion: Motion | None = None,
    max_steps: int = _MAX_STEPS,
) -> Alignment:
    """Moves one camera until it sees the photo. Its lens and shutter stay as they are.

    It takes steps of Levenberg-Marquardt on the twist, from blurred images to sharp ones, with a
    robust loss that forgives what the scene lacks. It runs under `jax.jit` and `jax.vmap`.

    Args:
        photo: uint8, or floats from 0 to 1. RGBA goes over the background.
        mask: False for the pixels to ignore. Those that are not finite are ignored too.
        background, options, motion: As in `render`.
    """
    max_steps = check_whole("max_steps", max_steps, 1, 2**31 - 1)
    photo = jnp.asarray(photo)
    if photo.ndim != 3 or not (photo.dtype == np.uint8 or eqx.is_inexact_array(photo)):
        raise ValueError(
            f"photo is {photo.dtype}{list(photo.shape)}: pass uint8 or floats of shape [H, W, C], "
            "and use jax.vmap for several."
        )
    return _align(scene, camera, photo, mask, background, motion, options, max_steps)


@functools.partial(jax.jit, static_argnames=("options", "max_steps"))
def _align(
    scene: Gaussians,
    camera: Camera,
    photo: Shaped[Array, "H W C"],
    mask: Bool[Array, "H W"] | None,
    background: Float[ArrayLike, " C"] | Sequence[float] | None,
    motion: Motion | None,
    options: Options,
    max_steps: int,
) -> Alignment:
    def compared(camera: Camera) -> _Comparison:
        image = render(scene, camera, background=background, options=options, motion=motion).image
        behind = jnp.zeros(3) if background is None else jnp.asarray(background)
        wanted = composited(Target(camera, photo), behind, image.shape[-1]).photo
        check_pictures(image, wanted, mask)
        return image - wanted, mask

    return aligned(compared, camera, max_steps)


class _Search(NamedTuple):
    """Each level keeps the best twist that it has seen, so a blurred one cannot mislead it."""

    twists: Float[Array, "levels 6"]
    equations: Equations
    level: Int[Array, ""]  # −1 once the finest is done.
    damping: Float[Array, ""]
    trial: Float[Array, "6"]
    steps: Int[Array, ""]


def aligned(
    compared: Callable[[Camera], _Comparison], camera: Camera, max_steps: int = _MAX_STEPS
) -> Alignment:
    """`align`, for any way of drawing that has forward mode."""
    strides = strides_of(*jax.eval_shape(compared, camera)[0].shape[:2])
    levels = np.arange(len(strides), dtype=np.int32)
    tolerances = np.where(levels, _COARSE_TOLERANCE, _FINEST_TOLERANCE) * strides

    def error_at(twist: Float[Array, "6"]) -> tuple[Array, _Comparison]:
        error, mask = compared(camera.moved(twist))
        return error, (error, mask)

    def advance(search: _Search) -> _Search:
        jacobian, (error, mask) = jax.jacfwd(error_at, has_aux=True)(search.trial)
        found = equations_by_level(error, jnp.moveaxis(jacobian, -1, 0), mask)
        is_better = found.loss < search.equations.loss
        twists, equations = jax.tree.map(
            functools.partial(where_rows, is_better),
            (jnp.broadcast_to(search.trial, search.twists.shape), found),
            (search.twists, search.equations),
        )
        factor = jnp.where(is_better[search.level], 1 / _DAMPING_FACTOR, _DAMPING_FACTOR)
        damping = jnp.maximum(search.damping * factor, _LEAST_DAMPING)
        # What one level has learned about its steps does not hold for the next.
        dampings = jnp.where(levels < search.level, jnp.minimum(damping, _FIRST_DAMPING), damping)
        moves = jax.vmap(damped_step)(equations.matrix, equations.gradient, dampings)
        pixels = jax.vmap(_pixels_moved, (0, 0, None))(moves, equations.matrix, camera)
        level = jnp.max(jnp.where((levels <= search.level) & (pixels > tolerances), levels, -1))
        own = jnp.maximum(level, 0)
        trial = (twists + moves)[own]
        return _Search(twists, equations, level, dampings[own], trial, search.steps + 1)

    def zeros(*shape: int) -> Array:
        return jnp.zeros((len(levels), *shape), jnp.float32)

    unseen = Equations(zeros() + np.inf, zeros(6), zeros(6, 6))
    damping = jnp.float32(_FIRST_DAMPING * _DAMPING_FACTOR)
    start = _Search(zeros(6), unseen, jnp.int32(levels[-1]), damping, zeros(6)[0], jnp.int32(0))
    end = jax.lax.while_loop(lambda s: (s.level >= 0) & (s.steps < max_steps), advance, start)
    # With nothing in view there is no step either.
    converged = (end.level < 0) & (jnp.trace(end.equations.matrix[0]) > 0)
    converged &= jnp.all(jnp.isfinite(end.trial))
    twist = jnp.where(converged, end.trial, end.twists[0])
    return Alignment(camera.moved(twist), converged, end.equations.loss[0], end.steps)


def _pixels_moved(move: Float[Array, "6"], matrix: Float[Array, "6 6"], camera: Camera) -> Array:
    """How far the picture would have to slide to change as much, which needs no depth."""
    # A pan or a tilt by a radian slides it by the focal length, as a unit sideways does if the
    # camera is orthographic.
    slides = slice(3, 5) if lens_of(camera.model).is_central else slice(0, 2)
    per_pixel = jnp.mean(jnp.diagonal(matrix)[slides]) / jnp.mean(camera.focal**2)
    return jnp.sqrt(jnp.sum(move[:, None] * matrix * move) / per_pixel)
