"""The matrix algebra of camera poses."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def normalized(vector: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    return vector / jnp.linalg.norm(vector, axis=-1, keepdims=True)


def product(left: Array, right: Array) -> Array:
    # The default precision on a GPU keeps 10 bits, which moves a picture by pixels.
    return jnp.matmul(left, right, precision="highest")


def facing(
    forward: Float[Array, "*batch 3"], up: Float[Array, "*batch 3"]
) -> Float[Array, "*batch 3 3"]:
    right = jnp.cross(forward, up)
    least_aligned = jax.nn.one_hot(jnp.argmin(jnp.abs(forward), axis=-1), 3, dtype=forward.dtype)
    is_parallel = jnp.sum(right**2, axis=-1, keepdims=True) < 1e-10
    right = jnp.where(is_parallel, jnp.cross(forward, least_aligned), right)
    down = normalized(jnp.cross(forward, right))
    return jnp.stack([jnp.cross(down, forward), down, forward], axis=-2)


def affine(
    rotation: Float[Array, "*batch 3 3"], translation: Float[Array, "*batch 3"]
) -> Float[Array, "*batch 4 4"]:
    top = jnp.concatenate([rotation, translation[..., None]], axis=-1)
    bottom = jnp.broadcast_to(jnp.array([0, 0, 0, 1], top.dtype), (*top.shape[:-2], 1, 4))
    return jnp.concatenate([top, bottom], axis=-2)


def inverse(pose: Float[Array, "*batch rows 4"]) -> Float[Array, "*batch 4 4"]:
    """By cofactors: a transpose would do only for a pose that is exactly rigid."""
    x, y, z = (pose[..., :3, axis] for axis in range(3))
    adjugate = jnp.stack([jnp.cross(y, z), jnp.cross(z, x), jnp.cross(x, y)], axis=-2)
    linear = adjugate / jnp.sum(x * adjugate[..., 0, :], axis=-1)[..., None, None]
    return affine(linear, -jnp.sum(linear * pose[..., None, :3, 3], axis=-1))


def exponential(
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
    skew_squared = product(skew, skew)
    rotation = identity + first * skew + second * skew_squared
    path = identity + second * skew + third * skew_squared
    return affine(rotation, product(path, velocity[..., None])[..., 0])
