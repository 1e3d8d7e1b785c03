"""Joins cameras, scenes or motions along a new leading axis."""

import dataclasses
from collections.abc import Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp

from jax_splat._base.arrays import grown
from jax_splat._base.constants import UNUSED_LOGIT
from jax_splat._camera import Camera
from jax_splat._gaussians import Gaussians, Harmonics
from jax_splat._motion import Motion

_Item = TypeVar("_Item", Camera, Gaussians, Motion)


def stack(items: Iterable[_Item]) -> _Item:
    """Stacks cameras, scenes or motions for `jax.vmap`.

    Smaller scenes are padded with invisible rows, and lower-degree harmonics with zeros. A camera
    that lacks coefficients of distortion or a shutter that another has gets zeros too.
    """
    members = list(items)
    if not members:
        raise ValueError("items is empty: pass at least one Camera or Gaussians.")
    if all(isinstance(item, Motion) for item in members):
        return _stacked_motions(members)
    cameras = [item for item in members if isinstance(item, Camera)]
    scenes = [item for item in members if isinstance(item, Gaussians)]
    if len(members) not in (len(cameras), len(scenes)):
        kinds = ", ".join(sorted({type(item).__name__ for item in members}))
        raise TypeError(f"items holds {kinds}: pass only Camera, only Gaussians or only Motion.")
    alike = _padded_cameras(cameras) if cameras else _padded_scenes(scenes)
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *alike)


def _stacked_motions(motions: list[_Item]) -> _Item:
    shapes = {str([list(leaf.shape) for leaf in jax.tree.leaves(motion)]) for motion in motions}
    if len(shapes) > 1:
        raise ValueError(
            f"items holds motions of several shapes ({', '.join(sorted(shapes))}): give each the "
            "same number of matrices and of parts."
        )
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *motions)


def pad_rows(scene: Gaussians, count: int) -> Gaussians:
    """Adds invisible rows, up to `count`."""
    rest_size = scene.colors.rest.shape[-2] if isinstance(scene.colors, Harmonics) else 0
    return scene if count == scene.count else _padded(scene, count, rest_size)


def _padded_cameras(cameras: list[Camera]) -> list[Camera]:
    kinds = {f"{camera.width}×{camera.height} {camera.model}" for camera in cameras}
    if len(kinds) > 1:
        raise ValueError(
            f"items holds cameras of several kinds ({', '.join(sorted(kinds))}): "
            "stack each size and model on its own."
        )
    for name in ("distortion", "shutter"):
        given = [value for camera in cameras if (value := getattr(camera, name)) is not None]
        if given:
            count = max(value.shape[-1] for value in given)
            cameras = [with_zeros(camera, name, count) for camera in cameras]
    return cameras


def with_zeros(camera: Camera, name: str, count: int) -> Camera:
    """Pads the distortion or the shutter to `count` numbers, which changes no picture."""
    if (value := getattr(camera, name)) is None:
        value = jnp.zeros((*camera.focal.shape[:-1], 0), jnp.float32)
    return dataclasses.replace(camera, **{name: grown(value, count, -1)})


def _padded_scenes(scenes: list[Gaussians]) -> list[Gaussians]:
    colors = [scene.colors for scene in scenes]
    kinds = {"Harmonics" if isinstance(c, Harmonics) else f"{c.shape[-1]} channels" for c in colors}
    if len(kinds) > 1:
        raise ValueError(
            f"items holds scenes with several kinds of colors ({', '.join(sorted(kinds))}): "
            "give them all the same kind."
        )
    count = max(scene.count for scene in scenes)
    rest_size = max((c.rest.shape[-2] for c in colors if isinstance(c, Harmonics)), default=0)
    return [_padded(scene, count, rest_size) for scene in scenes]


def _padded(scene: Gaussians, count: int, rest_size: int) -> Gaussians:
    if isinstance(scene.colors, Harmonics):
        rest = grown(grown(scene.colors.rest, count, -3), rest_size, -2)
        colors = Harmonics(grown(scene.colors.base, count, -2), rest)
    else:
        colors = grown(scene.colors, count, -2)
    # Not `.at[].set`: XLA gives its gradient the wrong shape when rows are sharded unevenly.
    is_padding_w = (jnp.arange(count)[:, None] >= scene.count) & (jnp.arange(4) == 0)
    return Gaussians(
        grown(scene.means, count, -2),
        grown(scene.log_scales, count, -2),
        jnp.where(is_padding_w, 1, grown(scene.quats, count, -2)),
        grown(scene.opacity_logits, count, -1, UNUSED_LOGIT),
        colors,
    )
