"""From points to a camera's pixels, and from its pixels to rays."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jax_splat._geometry import poses
from jax_splat._geometry.distortion import Distortion
from jax_splat._geometry.lenses import Holds, Places, Points, lens_of

if TYPE_CHECKING:
    from jax_splat._camera import Camera

# Iterating fails to settle for a point that crosses the picture as fast as the shutter does.
# Bisection then finishes the search, as in kernels/stages/placement.h.
_ITERATIONS, _BISECTIONS, _SETTLED = 16, 24, 2e-7
_TABLE_SIZE, _NEWTON_STEPS = 512, 10
# A ray that misses its pixel by more than this share of the way from the centre is none.
_TOLERANCE = 1e-5
_MARGIN = 4  # In pixels. A surfel's filter reaches no further.


@jax.jit
def pixels_of(camera: "Camera", points: Points) -> Places:
    """NaN where a point has none."""
    points = _carried(camera.camera_from_world, points)
    lens, distortion = lens_of(camera.model), _distortion(camera)
    fold = _fold(distortion)

    def landed(points: Points) -> tuple[Places, Holds]:
        places, holds = lens.place(points)
        if distortion is not None:
            holds &= jnp.sum(places**2, axis=-1) < fold**2
            places = _distorted(distortion, jnp.where(holds[..., None], places, 0))
        return camera.focal * places + camera.center, holds

    if (shutter := camera.shutter) is not None:

        def seen_at(times: Array) -> Points:
            motion = -times[..., None] * shutter
            return _carried(poses.exponential(motion[..., :3], motion[..., 3:]), points)

        def read_at(times: Array) -> Array:
            pixels, holds = landed(seen_at(times))
            rows = jnp.clip(pixels[..., 1] / camera.height, 0, 1) - 0.5
            return jnp.where(holds, rows, jax.lax.stop_gradient(times))

        start = jnp.zeros(points.shape[:-1], jnp.result_type(points, *jax.tree.leaves(camera)))
        points = seen_at(_settled(read_at, start))
    pixels, holds = landed(points)
    return jnp.where(holds[..., None], pixels, jnp.nan)


@functools.partial(jax.jit, static_argnames="size")
def rays_of(
    camera: "Camera", corner: tuple[Any, Any], size: tuple[int, int]
) -> Float[Array, "H W 3"]:
    """From a top and left corner on. Zero where a pixel has none."""
    rows, columns = jnp.indices(size, jnp.float32) + 0.5
    return _rays_at(camera, jnp.stack([columns + corner[1], rows + corner[0]], axis=-1))


@jax.jit
def cone_of(camera: "Camera") -> Float[Array, " 2"]:
    """The cosine and sine of an angle from the axis that no ray near the picture exceeds."""
    if camera.model not in ("pinhole", "fisheye"):
        return jnp.array([-1, 0], jnp.float32)
    sides = ((-_MARGIN, size + _MARGIN) for size in (camera.width, camera.height))
    x, y, z = _rays_at(camera, jnp.array(list(itertools.product(*sides)), jnp.float32)).T
    angles = jnp.where((x != 0) | (y != 0) | (z != 0), jnp.arctan2(jnp.hypot(x, y), z), math.pi)
    # With tangential distortion, a corner need not be quite the widest.
    widest = jnp.minimum(angles.max() * (1 if camera.distortion is None else 1.05), math.pi)
    return jnp.stack([jnp.cos(widest), jnp.sin(widest)])


def _rays_at(camera: "Camera", pixels: Places) -> Points:
    places, is_reached = (pixels - camera.center) / camera.focal, True
    if (distortion := _distortion(camera)) is not None:
        farthest = math.pi if camera.model == "fisheye" else math.inf
        places, is_reached = _undistorted(distortion, places, farthest)
    rays, holds = lens_of(camera.model).ray(places)
    return jnp.where((holds & is_reached)[..., None], poses.normalized(rays), 0)


def _carried(pose: Float[Array, "*batch 4 4"], points: Points) -> Points:
    return jnp.sum(pose[..., :3, :3] * points[..., None, :], axis=-1) + pose[..., :3, 3]


def _distortion(camera: "Camera") -> Distortion | None:
    if camera.distortion is None:
        return None
    return Distortion.of(camera.distortion, fisheye=camera.model == "fisheye")


def _fold(distortion: Distortion | None) -> Array | float:
    return math.inf if distortion is None else jax.lax.stop_gradient(distortion).fold(jnp)


def _distorted(distortion: Distortion, places: Places) -> Places:
    return jnp.stack(distortion(places[..., 0], places[..., 1]), axis=-1)


def _settled(update: Callable[[Array], Array], start: Array) -> Array:
    """The times from −½ to ½ that `update` keeps, with the derivatives of the exact solution."""

    def settled(change: Callable[[Array], Array], times: Array) -> Array:
        def improved(state: tuple[Any, ...]) -> tuple[Any, ...]:
            count, times, early, late, _ = state
            step = change(times)
            early, late = jnp.where(step > 0, times, early), jnp.where(step > 0, late, times)
            is_open = jnp.abs(step) > _SETTLED
            times = jnp.where(is_open & (count >= _ITERATIONS), (early + late) / 2, times + step)
            return count + 1, times, early, late, jnp.any(is_open)

        return jax.lax.while_loop(
            lambda state: (state[0] < _ITERATIONS + _BISECTIONS) & state[-1],
            improved,
            (0, times, times - 0.5, times + 0.5, True),
        )[1]

    return jax.lax.custom_root(
        lambda x: update(x) - x, start, settled, lambda linear, y: y / linear(jnp.ones_like(y))
    )


def _undistorted(distortion: Distortion, targets: Places, farthest: float) -> tuple[Places, Holds]:
    """By Newton's method inside the fold, from a table of the radial part."""
    fixed, goals = jax.lax.stop_gradient((distortion, targets))
    limit = jnp.minimum(_fold(distortion), farthest)
    radii = jnp.tan(jnp.linspace(0, jnp.arctan(limit), _TABLE_SIZE, endpoint=False))
    lengths = jnp.linalg.norm(goals, axis=-1, keepdims=True)
    start = jnp.interp(lengths, radii * fixed.gain(radii**2), radii)

    def miss(places: Places) -> Places:
        return _distorted(fixed, places) - goals

    def improved(_: int, places: Places) -> Places:
        missed, linear = jax.linearize(miss, places)
        moved = places - _solved(linear, missed)
        radius, own = (jnp.linalg.norm(x, axis=-1, keepdims=True) for x in (moved, places))
        return jnp.where(radius < limit, moved, moved * (own + limit) / (2 * radius))

    start = goals * start / jnp.where(lengths > 0, lengths, 1)
    places = jax.lax.fori_loop(0, _NEWTON_STEPS, improved, start)
    is_reached = jnp.linalg.norm(miss(places), axis=-1, keepdims=True) <= _TOLERANCE * lengths
    # The others are sent to the centre, where the derivatives are finite.
    targets, places = (jnp.where(is_reached, x, 0) for x in (targets, places))
    places = jax.lax.custom_root(
        lambda x: _distorted(distortion, x) - targets, places, lambda _, x: x, _solved
    )
    return places, is_reached[..., 0]


def _solved(linear: Callable[[Places], Places], wanted: Places) -> Places:
    """What a map of 2×2 for each place takes to `wanted`, by Cramer's rule."""
    units = jnp.eye(2, dtype=wanted.dtype)
    first, second = (linear(jnp.broadcast_to(unit, wanted.shape)) for unit in units)

    def cross(a: Places, b: Places) -> Array:
        return a[..., :1] * b[..., 1:] - a[..., 1:] * b[..., :1]

    return jnp.concatenate([cross(wanted, second), cross(first, wanted)], -1) / cross(first, second)
