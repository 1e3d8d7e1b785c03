"""What Python knows of each lens in kernels/lenses, before distortion.

A place is where a ray lands, in focal lengths from the centre. Each formula also says where it
holds. Elsewhere its value is arbitrary, but finite, and so is its derivative.
"""

import dataclasses
import math
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Points = Float[Array, "*batch 3"]
Places = Float[Array, "*batch 2"]
Holds = Bool[Array, "*batch"]

# Under this squared angle, a fisheye's closed forms are 0/0 and a series is exact to rounding.
_NEAR_AXIS = 1e-5


def _pinhole_place(points: Points) -> tuple[Places, Holds]:
    is_ahead = points[..., 2:] > 0
    return points[..., :2] / jnp.where(is_ahead, points[..., 2:], 1), is_ahead[..., 0]


def _pinhole_ray(places: Places) -> tuple[Points, Holds]:
    ahead = jnp.ones_like(places[..., :1])
    return jnp.concatenate([places, ahead], axis=-1), jnp.ones(places.shape[:-1], bool)


def _orthographic_place(points: Points) -> tuple[Places, Holds]:
    return points[..., :2], jnp.ones(points.shape[:-1], bool)


def _orthographic_ray(places: Places) -> tuple[Points, Holds]:
    return _pinhole_ray(jnp.zeros_like(places))


def _fisheye_place(points: Points) -> tuple[Places, Holds]:
    squared, z = jnp.sum(points[..., :2] ** 2, axis=-1), points[..., 2]
    is_near = (squared < _NEAR_AXIS * z * z) & (z > 0)
    is_far = ~is_near & (squared > 0)
    radius, ahead = jnp.sqrt(jnp.where(is_far, squared, 1)), jnp.where(is_near, z, 1)
    stretch = jnp.where(
        is_near, (1 - squared / (3 * ahead * ahead)) / ahead, jnp.arctan2(radius, z) / radius
    )
    return points[..., :2] * stretch[..., None], is_near | is_far


def _fisheye_ray(places: Places) -> tuple[Points, Holds]:
    squared = jnp.sum(places**2, axis=-1, keepdims=True)
    is_near = squared < _NEAR_AXIS
    angle = jnp.sqrt(jnp.where(is_near, 1, squared))
    across = places * jnp.where(is_near, 1 - squared / 6, jnp.sin(angle) / angle)
    along = jnp.where(is_near, 1 - squared / 2, jnp.cos(angle))
    return jnp.concatenate([across, along], axis=-1), angle[..., 0] < math.pi


def _equirectangular_place(points: Points) -> tuple[Places, Holds]:
    x, y, z = jnp.unstack(points, axis=-1)
    is_off_axis = x * x + z * z > 0
    z = jnp.where(is_off_axis, z, 1)
    latitude = jnp.where(is_off_axis, jnp.arctan2(y, jnp.hypot(x, z)), jnp.sign(y) * math.pi / 2)
    return jnp.stack([jnp.arctan2(x, z), latitude], axis=-1), is_off_axis | (y != 0)


def _equirectangular_ray(places: Places) -> tuple[Points, Holds]:
    longitude, latitude = jnp.unstack(places, axis=-1)
    level = jnp.cos(latitude)
    ray = level * jnp.sin(longitude), jnp.sin(latitude), level * jnp.cos(longitude)
    return jnp.stack(ray, axis=-1), jnp.abs(latitude) <= math.pi / 2


@dataclasses.dataclass(frozen=True)
class Lens:
    """The geometry of a camera model.

    Attributes:
        place: Of points in the camera's frame.
        ray: Its inverse: a direction, whose z is 1 for a pinhole and whose length is for others.
        radius: How far from the centre a ray at this angle lands, in focal lengths.
        widest_degrees: The bound on a vertical field of view.
        reaches_90_degrees: Whether `radius` is finite at a right angle to the axis.
        is_central: Whether rays leave one point. If not, `focal` is per unit of the world.
        coefficient_counts: The lengths that `Camera.distortion` may have.
    """

    place: Callable[[Points], tuple[Places, Holds]]
    ray: Callable[[Places], tuple[Points, Holds]]
    radius: Callable[[Array], Array] = jnp.tan
    widest_degrees: int = 180
    reaches_90_degrees: bool = False
    is_central: bool = True
    coefficient_counts: tuple[int, ...] = ()


LENSES = {
    "pinhole": Lens(_pinhole_place, _pinhole_ray, coefficient_counts=(4, 5, 8)),
    "orthographic": Lens(_orthographic_place, _orthographic_ray, is_central=False),
    "fisheye": Lens(
        _fisheye_place,
        _fisheye_ray,
        radius=jnp.asarray,
        widest_degrees=360,
        reaches_90_degrees=True,
        coefficient_counts=(4,),
    ),
    "equirectangular": Lens(
        _equirectangular_place, _equirectangular_ray, radius=jnp.asarray, reaches_90_degrees=True
    ),
}


def lens_of(model: str) -> Lens:
    if not isinstance(model, str) or model not in LENSES:
        raise ValueError(f"model is {model!r}: pass one of {', '.join(map(repr, LENSES))}.")
    return LENSES[model]
