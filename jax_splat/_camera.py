"""Cameras: x right, y down, z forward."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jax_splat._checks import MAX_SIDE, as_leaf, check_trailing_shape, static_int

_MODELS = ("pinhole", "orthographic", "fisheye")


class Camera(eqx.Module):
    """A pose, intrinsics in pixels and an image size.

    Pixel `(row, column)` is sampled at `(column + 0.5, row + 0.5)`, so the `center` of a
    symmetric camera is `(width / 2, height / 2)`.
    """

    camera_from_world: Float[Array, "*batch 4 4"]
    focal: Float[Array, "*batch 2"]
    center: Float[Array, "*batch 2"]
    height: int = eqx.field(static=True)
    width: int = eqx.field(static=True)
    model: str = eqx.field(static=True)

    def __init__(
        self,
        camera_from_world: Float[ArrayLike, "*batch 4 4"],
        focal: Float[ArrayLike, "*batch 2"] | tuple[float, float],
        center: Float[ArrayLike, "*batch 2"] | tuple[float, float],
        height: int,
        width: int,
        model: str = "pinhole",
    ) -> None:
        self.camera_from_world = as_leaf(camera_from_world)
        self.focal = as_leaf(focal)
        self.center = as_leaf(center)
        self.height = static_int("height", height, 1, MAX_SIDE)
        self.width = static_int("width", width, 1, MAX_SIDE)
        self.model = model
        check_trailing_shape("camera_from_world", self.camera_from_world, (4, 4))
        check_trailing_shape("focal", self.focal, (2,))
        check_trailing_shape("center", self.center, (2,))
        if model not in _MODELS:
            raise ValueError(f"model is {model!r}: pass one of {', '.join(map(repr, _MODELS))}.")

    @classmethod
    def look_at(
        cls,
        eye: Float[ArrayLike, "*batch 3"] | tuple[float, float, float],
        target: Float[ArrayLike, "*batch 3"] | tuple[float, float, float],
        up: Float[ArrayLike, "*batch 3"] | tuple[float, float, float],
        *,
        fov_degrees: Float[ArrayLike, "*batch"],
        height: int,
        width: int,
    ) -> "Camera":
        """A pinhole camera at `eye` that faces `target`. The field of view is vertical.

        Looking straight along `up` leaves the roll undefined; some valid roll is chosen.
        """
        height = static_int("height", height, 1, MAX_SIDE)
        width = static_int("width", width, 1, MAX_SIDE)
        fov = jnp.asarray(fov_degrees, dtype=jnp.float32)
        position, aim, upward, fovs = jnp.broadcast_arrays(
            _vector("eye", eye), _vector("target", target), _vector("up", up), fov[..., None]
        )
        if _known(jnp.any(jnp.all(position == aim, axis=-1))):
            raise ValueError("eye equals target, so the camera faces nowhere: move one of them.")
        if _known(jnp.any(jnp.all(upward == 0, axis=-1))):
            raise ValueError("up is zero: pass the direction that points up, such as (0, -1, 0).")
        if _known(~jnp.all((fov > 0) & (fov < 180))):
            raise ValueError(f"fov_degrees is {fov_degrees}: pass an angle between 0 and 180.")

        rotation = _facing(_normalized(aim - position), _normalized(upward))
        translation = -jnp.sum(rotation * position[..., None, :], axis=-1)
        focal = 0.5 * height / jnp.tan(0.5 * jnp.radians(fovs[..., :2]))
        center = jnp.broadcast_to(jnp.array([width / 2, height / 2], jnp.float32), focal.shape)
        return cls(_rigid(rotation, translation), focal, center, height, width)

    def moved(self, twist: Float[ArrayLike, "*batch 6"]) -> "Camera":
        """The camera after a rigid motion, given along its own axes.

        `twist[:3]` is a velocity and `twist[3:]` an angular velocity in radians, both applied for
        unit time. The map is smooth at zero: optimise a twist, not the matrix.
        """
        motion = -_vector("twist", twist, size=6)
        pose = _product(_exponential(motion[..., :3], motion[..., 3:]), self._affine_pose())
        batch = pose.shape[:-2]
        focal, center = (
            jnp.broadcast_to(pair, jnp.broadcast_shapes(pair.shape, (*batch, 2)))
            for pair in (self.focal, self.center)
        )
        return Camera(pose, focal, center, self.height, self.width, self.model)

    def _affine_pose(self) -> Float[Array, "*batch 4 4"]:
        # The bottom row is ignored everywhere, so it may hold anything.
        return _rigid(self.camera_from_world[..., :3, :3], self.camera_from_world[..., :3, 3])


def _vector(name: str, value: object, size: int = 3) -> Float[Array, "*batch size"]:
    array = jnp.asarray(value, dtype=jnp.float32)
    check_trailing_shape(name, array, (size,))
    return array


def _known(condition: Array) -> bool:
    """Whether `condition` is true, where that can be told while tracing."""
    return not isinstance(condition, jax.core.Tracer) and bool(condition)


def _normalized(vector: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    return vector / jnp.linalg.norm(vector, axis=-1, keepdims=True)


def _product(left: Array, right: Array) -> Array:
    # The default precision on a GPU keeps 10 bits, which moves a picture by pixels.
    return jnp.matmul(left, right, precision="highest")


def _facing(
    forward: Float[Array, "*batch 3"], up: Float[Array, "*batch 3"]
) -> Float[Array, "*batch 3 3"]:
    right = jnp.cross(forward, up)
    least_aligned = jax.nn.one_hot(jnp.argmin(jnp.abs(forward), axis=-1), 3, dtype=forward.dtype)
    is_parallel = jnp.sum(right**2, axis=-1, keepdims=True) < 1e-10
    right = jnp.where(is_parallel, jnp.cross(forward, least_aligned), right)
    down = _normalized(jnp.cross(forward, right))
    return jnp.stack([jnp.cross(down, forward), down, forward], axis=-2)


def _rigid(
    rotation: Float[Array, "*batch 3 3"], translation: Float[Array, "*batch 3"]
) -> Float[Array, "*batch 4 4"]:
    top = jnp.concatenate([rotation, translation[..., None]], axis=-1)
    bottom = jnp.broadcast_to(jnp.array([0, 0, 0, 1], top.dtype), (*top.shape[:-2], 1, 4))
    return jnp.concatenate([top, bottom], axis=-2)


def _exponential(
    velocity: Float[Array, "*batch 3"], spin: Float[Array, "*batch 3"]
) -> Float[Array, "*batch 4 4"]:
    """The exponential map of SE(3), by series where the closed form would cancel."""
    squared = jnp.sum(spin**2, axis=-1)[..., None, None]
    is_small = squared < 0.09
    angle = jnp.sqrt(jnp.where(is_small, 1.0, squared))
    sine = jnp.sin(angle)
    first = jnp.where(is_small, 1 - squared / 6 * (1 - squared / 20), sine / angle)
    second = jnp.where(
        is_small, (1 - squared / 12 * (1 - squared / 30)) / 2, (1 - jnp.cos(angle)) / angle**2
    )
    third = jnp.where(
        is_small, (1 - squared / 20 * (1 - squared / 42)) / 6, (angle - sine) / angle**3
    )
    identity = jnp.eye(3, dtype=spin.dtype)
    skew = jnp.cross(identity, spin[..., None, :])
    skew_squared = _product(skew, skew)
    rotation = identity + first * skew + second * skew_squared
    path = identity + second * skew + third * skew_squared
    return _rigid(rotation, _product(path, velocity[..., None])[..., 0])
