"""Checks for the functions that take V stacked cameras."""

from typing import Any

import jax
import jax.numpy as jnp

from jax_splat._base.checks import check_instance
from jax_splat._camera import Camera
from jax_splat._gaussians import Gaussians
from jax_splat._probe import Probe
from jax_splat._render import render


def check_views(
    gaussians: Gaussians,
    cameras: Camera,
    background: Any,
    probe: Probe | None = None,
    **keywords: Any,
) -> int:
    """Returns V. `background` may have a row for each view, and `keywords` are `render`'s."""
    views = _count(cameras)
    if is_per_view(background) and background.shape[:-1] != (views,):
        raise ValueError(
            f"background has shape {list(background.shape)}: pass [C] or [{views}, C]."
        )
    if probe is not None:
        check_instance("probe", probe, Probe)
    if any(jnp.shape(leaf)[:1] != (views,) for leaf in jax.tree.leaves(probe)):
        raise ValueError(
            f"probe is not one for each of the {views} views: pass "
            f"jax_splat.Probe.zeros(count, views={views})."
        )

    def draw_one() -> None:
        behind = _blank(background, int(is_per_view(background)))
        scene, camera = _blank(gaussians, 0), _blank(cameras, 1)
        render(scene, camera, background=behind, probe=_blank(probe, 1), **keywords)

    # `render` checks the rest, before `jax.jit` can refuse it in words of its own.
    jax.eval_shape(draw_one)
    return views


def is_per_view(background: Any) -> bool:
    return getattr(background, "ndim", 0) > 1


def _blank(tree: Any, view_axes: int) -> Any:
    """Unsharded stand-ins for one view's arrays."""
    return jax.tree.map(
        lambda x: jnp.zeros(x.shape[view_axes:], x.dtype) if hasattr(x, "shape") else x, tree
    )


def _count(cameras: Camera) -> int:
    if isinstance(cameras, list | tuple):
        raise TypeError(
            f"cameras is a {type(cameras).__name__}: join them with jax_splat.stack(cameras)."
        )
    check_instance("cameras", cameras, Camera)
    pose_shape = jnp.shape(cameras.camera_from_world)
    if len(pose_shape) != 3:
        raise ValueError(
            f"cameras.camera_from_world has shape {list(pose_shape)}: pass [V, 4, 4], as "
            "jax_splat.stack gives, and use jax.vmap to map over scenes."
        )
    views = pose_shape[0]
    for name in ("focal", "center"):
        if (shape := jnp.shape(getattr(cameras, name))) != (views, 2):
            raise ValueError(
                f"cameras.{name} has shape {list(shape)}: pass [{views}, 2], a row for each view."
            )
    return views
