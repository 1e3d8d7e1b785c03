"""Selects, joins and moves scenes. All of it is differentiable and works under `jax.vmap`."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation
from jaxtyping import Array, ArrayLike, Bool, Float, Integer

from jax_splat._base.checks import check_instance
from jax_splat._base.concrete import as_array, is_concrete
from jax_splat._base.constants import FIRST_HARMONIC
from jax_splat._base.indexing import take_rows
from jax_splat._camera import Camera
from jax_splat._gaussians import Gaussians, Harmonics
from jax_splat._geometry.harmonics_rotation import turned_rest
from jax_splat._geometry.lenses import lens_of

_Item = TypeVar("_Item", Camera, Gaussians)

# Admits a rotation matrix typed with three decimals.
_ROTATION_TOLERANCE = 5e-3


def select(
    gaussians: Gaussians,
    rows: Bool[ArrayLike, " N"] | Integer[ArrayLike, " M"] | Sequence[int] | slice,
) -> Gaussians:
    """Gives the scene of the Gaussians that a mask, a slice or indices name.

    A mask decides the result's size, so it cannot be traced. Indices can; one that is then out of
    range gives a row of NaN, which is never drawn.
    """
    _check_single("gaussians", gaussians)
    return take_rows(gaussians, rows, gaussians.count)


def concatenate(scenes: Iterable[Gaussians]) -> Gaussians:
    """Joins scenes into one that has the Gaussians of all.

    If any has `Harmonics`, the others' colours become harmonics of the highest degree present.
    """
    if isinstance(scenes, Gaussians):
        raise TypeError("scenes is one Gaussians: pass a list of them.")
    members = list(scenes)
    if not members:
        raise ValueError("scenes is empty: pass at least one Gaussians.")
    for index, scene in enumerate(members):
        _check_single(f"scenes[{index}]", scene)
    colors = [scene.colors for scene in members]
    channels = {3 if isinstance(c, Harmonics) else c.shape[-1] for c in colors}
    if len(channels) > 1:
        raise ValueError(f"scenes have {sorted(channels)} channels: give them all the same number.")
    if sizes := [c.rest.shape[-2] for c in colors if isinstance(c, Harmonics)]:
        members = [_with_harmonics(scene, max(sizes)) for scene in members]
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *members)


def transform(
    item: _Item,
    *,
    rotation: Float[ArrayLike, "4"] | Float[ArrayLike, "3 3"] | Sequence | None = None,
    translation: Float[ArrayLike, "3"] | Sequence[float] = (0.0, 0.0, 0.0),
    scale: Float[ArrayLike, ""] = 1.0,
) -> _Item:
    """Carries a scene or a camera along the map `x -> scale · rotation · x + translation`.

    Harmonics turn with the scene, so the same call on a scene and its camera keeps the picture.
    Depths grow by `scale`, and `Options.near` and `far` do not.

    Args:
        rotation: A `wxyz` quaternion of any norm, or a rotation matrix. It turns about the origin.
        scale: One positive number.
    """
    quat = jnp.array([1.0, 0, 0, 0]) if rotation is None else _unit_quat(rotation)
    matrix = Rotation(jnp.roll(quat, -1)).as_matrix()
    shift = _parameter("translation", translation, "three numbers", (3,))
    factor = _parameter("scale", scale, "one number", ())
    if is_concrete(factor) and factor <= 0:
        raise ValueError(f"scale is {factor}: pass a positive number.")
    if isinstance(item, Camera):
        return _carried_camera(item, matrix, jnp.asarray(shift), jnp.asarray(factor))

    _check_single("item", item)
    means, quats, colors = item.means, item.quats, item.colors
    if rotation is not None:
        means = _product(means, matrix.T)
        quats = _product(quats, _left_multiplication(quat).T)
        if isinstance(colors, Harmonics):
            colors = Harmonics(colors.base, turned_rest(colors.rest, matrix))
    log_scales = item.log_scales + jnp.log(factor)
    moved = Gaussians(means * factor + shift, log_scales, quats, item.opacity_logits, colors)
    return jax.tree.map(lambda new, old: new.astype(_float_type(old)), moved, item)


def _with_harmonics(scene: Gaussians, rest_size: int) -> Gaussians:
    colors = scene.colors
    if not isinstance(colors, Harmonics):
        base = (colors - 0.5) * (1 / FIRST_HARMONIC)
        colors = Harmonics(base, jnp.zeros((scene.count, 0, 3), base.dtype))
    rest = jnp.pad(colors.rest, ((0, 0), (0, rest_size - colors.rest.shape[-2]), (0, 0)))
    return eqx.tree_at(lambda s: s.colors, scene, Harmonics(colors.base, rest))


def _carried_camera(
    camera: Camera, matrix: Float[Array, "3 3"], shift: Float[Array, "3"], factor: Float[Array, ""]
) -> Camera:
    pose = camera.camera_from_world.astype(jnp.result_type(camera.camera_from_world, matrix))
    turned = _product(pose[..., :3, :3], matrix.T)
    origin = factor * pose[..., :3, 3] - _product(turned, shift)
    pose = pose.at[..., :3, :3].set(turned).at[..., :3, 3].set(origin)
    focal = camera.focal if lens_of(camera.model).is_central else camera.focal / factor
    shutter = camera.shutter
    if shutter is not None:  # Its velocity is a length, and its turn is not.
        shutter = shutter * jnp.where(jnp.arange(6) < 3, factor, 1)
    return dataclasses.replace(camera, camera_from_world=pose, focal=focal, shutter=shutter)


def _check_single(name: str, scene: Gaussians) -> None:
    check_instance(name, scene, Gaussians)
    colors = scene.colors.base if isinstance(scene.colors, Harmonics) else scene.colors
    tables = (scene.means, scene.log_scales, scene.quats, scene.opacity_logits[..., None], colors)
    if any(table.ndim > 2 for table in tables):
        raise ValueError(f"{name} is a batch of scenes where one is expected: use jax.vmap.")


def _parameter(
    name: str, value: object, wanted: str, *shapes: tuple[int, ...]
) -> Array | np.ndarray:
    try:
        array = as_array(value, np.float32)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is a {type(value).__name__}: pass {wanted}.") from None
    if array.shape not in shapes:
        raise ValueError(
            f"{name} has shape {list(array.shape)}: pass {wanted}, and use jax.vmap for several."
        )
    if is_concrete(array) and not np.isfinite(array).all():
        raise ValueError(f"{name} holds a NaN or an infinity: pass finite numbers.")
    return array


def _unit_quat(rotation: object) -> Float[Array, "4"]:
    array = _parameter("rotation", rotation, "a wxyz quaternion or a 3×3 matrix", (4,), (3, 3))
    if array.ndim == 2:
        if is_concrete(array) and not _is_rotation(np.asarray(array)):
            raise ValueError(
                "rotation stretches or mirrors: pass an orthonormal matrix with determinant 1, "
                "and give a uniform factor as scale."
            )
        return jnp.roll(Rotation.from_matrix(jnp.asarray(array)).as_quat(), 1)
    if is_concrete(array) and not np.any(array):
        raise ValueError("rotation is zero: pass (1, 0, 0, 0) for no turn.")
    return array / jnp.linalg.norm(array)


def _is_rotation(matrix: Float[np.ndarray, "3 3"]) -> bool:
    is_orthonormal = np.allclose(matrix @ matrix.T, np.eye(3), atol=_ROTATION_TOLERANCE)
    return is_orthonormal and np.linalg.det(matrix) > 0


def _left_multiplication(quat: Float[Array, "4"]) -> Float[Array, "4 4"]:
    """Keeps each row's norm, which a zero quaternion needs and an optimiser relies on."""
    w, x, y, z = quat
    return jnp.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])


def _float_type(array: Array) -> np.dtype:
    return array.dtype if jnp.issubdtype(array.dtype, jnp.floating) else np.dtype(np.float32)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")
