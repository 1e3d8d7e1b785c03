"""Reads poses and intrinsics as other programs write them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jax_splat._base.concrete import as_array
from jax_splat._geometry import poses

# What each camera axis is multiplied by to become x right, y down, z forward.
_AXIS_SIGNS = {"opencv": (1, 1, 1), "opengl": (1, -1, -1)}
# Of the focal length: a hundredth of a pixel at 1,000. Factorising a projection leaves this much.
_SKEW_TOLERANCE = 1e-5


def pose(camera_from_world: Any, world_from_camera: Any, axes: str) -> Float[Array, "*batch 4 4"]:
    """`camera_from_world` in our axes, from whichever of the two is given."""
    is_inverted = camera_from_world is None
    if is_inverted == (world_from_camera is None):
        raise TypeError(
            f"got {'neither' if is_inverted else 'both'} of camera_from_world and "
            "world_from_camera: pass exactly one."
        )
    if axes not in _AXIS_SIGNS:
        raise ValueError(f"axes is {axes!r}: pass {' or '.join(map(repr, _AXIS_SIGNS))}.")
    name = "world_from_camera" if is_inverted else "camera_from_world"
    given = as_array(world_from_camera if is_inverted else camera_from_world, np.float32)
    if given.shape[-2:] not in ((3, 4), (4, 4)):
        raise ValueError(f"{name} has shape {list(given.shape)}: pass [4, 4] or [3, 4].")
    if isinstance(given, np.ndarray):
        if given.shape[-2] == 4 and not np.allclose(given[..., 3, :3], 0, atol=1e-4):
            raise ValueError(
                f"{name} does not end in the row (0, 0, 0, 1): pass a matrix that acts on column "
                "vectors, with the translation in its last column."
            )
        if np.any(np.linalg.det(given[..., :3, :3]) == 0):
            raise ValueError(f"{name} is singular: pass a rotation beside a translation.")
    matrix = poses.inverse(jnp.asarray(given)) if is_inverted else jnp.asarray(given)
    top = matrix[..., :3, :] * jnp.array(_AXIS_SIGNS[axes], jnp.float32)[:, None]
    return poses.affine(top[..., :3], top[..., 3])


def focal_and_center(intrinsics: Any) -> tuple[Float[Array, "*batch 2"], Float[Array, "*batch 2"]]:
    given = as_array(intrinsics, np.float32)
    if given.shape[-2:] == (3, 3):
        if isinstance(given, np.ndarray):
            _check_intrinsic_matrix(given)
        given = given[..., [0, 1, 0, 1], [0, 1, 2, 2]]
    elif given.shape[-1:] != (4,):
        raise ValueError(
            f"intrinsics has shape {list(given.shape)}: pass a [3, 3] matrix or (fx, fy, cx, cy)."
        )
    if isinstance(given, np.ndarray) and np.any(given[..., :2] == 0):
        raise ValueError(
            "intrinsics has a focal length of 0: pass a [3, 3] matrix or (fx, fy, cx, cy)."
        )
    return jnp.asarray(given[..., :2]), jnp.asarray(given[..., 2:])


def _check_intrinsic_matrix(matrix: Float[np.ndarray, "*batch 3 3"]) -> None:
    if not np.allclose(matrix[..., 2, :], [0, 0, 1], atol=1e-5):
        raise ValueError(
            "intrinsics does not end in the row (0, 0, 1): "
            "pass [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]."
        )
    skew = np.maximum(np.abs(matrix[..., 0, 1]), np.abs(matrix[..., 1, 0]))
    if np.any(skew > _SKEW_TOLERANCE * np.abs(matrix[..., 0, 0])):
        raise ValueError(
            f"intrinsics has a skew of {skew.max():g}, which cannot be drawn: resample the photos "
            "to remove it, or set it to 0."
        )
