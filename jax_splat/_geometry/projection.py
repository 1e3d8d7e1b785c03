"""From points to a camera's pixels, and from its pixels to rays."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jax_splat._base.vectors import carried
from jax_splat._geometry import poses
from jax_splat._geometry.distortion import Distortion
from jax_splat._geometry.lenses import Holds, Places, Points, lens_of

if TYPE_CHECKING:
    from jax_splat._camera import Camera

# Iterating fails to settle for a point that crosses the picture as fast as the shutter does.
# Bisection then finishes the search, as in kernels/stages/placement.h.
_ITERATIONS, _BISECTIONS, _SETTLED = 16, 24, 2e-7
_HALVINGS, _NEWTON_STEPS = 10, 10
# A ray that misses its pixel by more than this share of the way from the centre is none.
_TOLERANCE = 1e-5
_MARGIN = 4  # In pixels. A surfel's filter reaches no further.

# The coordinates of places are kept apart, so that XLA fuses the whole step of a solver.
Pair = tuple[Array, Array]


@jax.jit
def pixels_of(camera: "Camera", points: Points) -> Places:
    """NaN where a point has none."""
    points = carried(camera.camera_from_world, points)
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
            return carried(poses.exponential(motion[..., :3], motion[..., 3:]), points)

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
    pixels = jnp.stack([columns + corner[1], rows + corner[0]], axis=-1)
    places, is_reached = (pixels - camera.center) / camera.focal, True
    if (distortion := _distortion(camera)) is not None:
        farthest = math.pi if camera.model == "fisheye" else math.inf
        places, is_reached = _undistorted(distortion, places, farthest)
    rays, holds = lens_of(camera.model).ray(places)
    return jnp.where((holds & is_reached)[..., None], poses.normalized(rays), 0)


@jax.jit
def cone_of(camera: "Camera") -> Float[Array, " 2"]:
    """The cosine and sine of an angle from the axis that no ray near the picture exceeds."""
    if camera.model not in ("pinhole", "fisheye"):
        return jnp.array([-1, 0], jnp.float32)
    size = jnp.array([camera.width, camera.height])
    corner = (jnp.maximum(camera.center, size - camera.center) + _MARGIN) / camera.focal
    radius = jnp.linalg.norm(corner)
    if (distortion := _distortion(camera)) is not None:
        radius = distortion.past_reach(radius, jnp)
    widest = jnp.arctan(radius) if camera.model == "pinhole" else jnp.minimum(radius, math.pi)
    return jnp.stack([jnp.cos(widest), jnp.sin(widest)])


def _distortion(camera: "Camera") -> Distortion | None:
    if camera.distortion is None:
        return None
    return Distortion.of(camera.distortion, fisheye=camera.model == "fisheye")


def _fold(distortion: Distortion | None) -> Array | float:
    return math.inf if distortion is None else jax.lax.stop_gradient(distortion).fold(jnp)


def _distorted(distortion: Distortion, places: Places) -> Places:
    return jnp.stack(distortion(*_pair(places)), axis=-1)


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
    """By Newton's method inside the fold, from a bisection of the radial part."""
    fixed, goal = jax.lax.stop_gradient((distortion, _pair(targets)))
    limit, length = jnp.minimum(_fold(distortion), farthest), _length(goal)

    # Of radius / (1 + radius), which is bounded.
    def bisected(_: int, state: Pair) -> Pair:
        low, step = state
        radius = (low + step) / (1 - low - step)
        return jnp.where(radius * fixed.gain(radius**2) < length, low + step, low), step / 2

    def miss(place: Pair) -> Pair:
        return jax.tree.map(jnp.subtract, fixed(*place), goal)

    def improved(_: int, place: Pair) -> Pair:
        missed, linear = jax.linearize(miss, place)
        moved = jax.tree.map(jnp.subtract, place, _solved(linear, missed))
        radius = _length(moved)
        shrink = jnp.where(radius < limit, 1, (_length(place) + limit) / (2 * radius))
        return moved[0] * shrink, moved[1] * shrink

    # Each turn of a loop is a pass over memory. Unrolled further, XLA compiles for minutes.
    start = jnp.zeros_like(length), 0.5 / (1 + 1 / limit)
    low, _ = jax.lax.fori_loop(0, _HALVINGS, bisected, start, unroll=5)
    scale = low / (1 - low) / jnp.where(length > 0, length, 1)
    start = goal[0] * scale, goal[1] * scale
    place = jax.lax.fori_loop(0, _NEWTON_STEPS, improved, start, unroll=2)
    is_reached = _length(miss(place)) <= _TOLERANCE * length
    # The others are sent to the centre, where the derivatives are finite.
    target, place = jax.tree.map(lambda x: jnp.where(is_reached, x, 0), (_pair(targets), place))
    place = jax.lax.custom_root(
        lambda x: jax.tree.map(jnp.subtract, distortion(*x), target), place, lambda _, x: x, _solved
    )
    return jnp.stack(place, axis=-1), is_reached


def _pair(places: Places) -> Pair:
    return places[..., 0], places[..., 1]


def _length(pair: Pair) -> Array:
    return jnp.sqrt(pair[0] ** 2 + pair[1] ** 2)


def _solved(linear: Callable[[Pair], Pair], wanted: Pair) -> Pair:
    """What a map of 2×2 for each place takes to `wanted`, by Cramer's rule."""
    one, zero = jnp.ones_like(wanted[0]), jnp.zeros_like(wanted[0])
    first, second = linear((one, zero)), linear((zero, one))

    def cross(a: Pair, b: Pair) -> Array:
        return a[0] * b[1] - a[1] * b[0]

    inverse = 1 / cross(first, second)
    return cross(wanted, second) * inverse, cross(first, wanted) * inverse
