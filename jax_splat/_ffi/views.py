"""Checks for the functions that take V stacked cameras."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jax_splat._base.checks import check_fixed, check_instance
from jax_splat._camera import Camera
from jax_splat._ffi.draw import draw_scene
from jax_splat._ffi.operands import camera_shapes
from jax_splat._ffi.outputs import Outputs
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import Options
from jax_splat._probe import Probe
from jax_splat._window import Window


def check_views(
    gaussians: Gaussians,
    cameras: Camera,
    motion: Motion | None,
    background: Any,
    outputs: Outputs,
    window: Window | None,
    probe: Probe | None,
    options: Options,
) -> int:
    """Returns V. `background` and each field of `motion` may have a row for each view."""
    views = _count(cameras)
    if is_per_view(background) and background.shape[:-1] != (views,):
        raise ValueError(
            f"background has shape {list(background.shape)}: pass [C] or [{views}, C]."
        )
    if motion is not None:
        check_instance("motion", motion, Motion)
    per_view, shared = split_motion(motion)
    for path, leaf in jax.tree.leaves_with_path(per_view):
        if len(leaf) != views:
            raise ValueError(
                f"motion.{path[0].name} has shape {list(leaf.shape)}: pass one for all views, or "
                f"one for each of the {views}."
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
        moved = eqx.combine(_blank(per_view, 1), _blank(shared, 0))
        draw_scene(scene, camera, moved, behind, outputs, window, _blank(probe, 1), options)

    # That checks the rest, before `jax.jit` can refuse it in words of its own.
    jax.eval_shape(draw_one)
    return views


def is_per_view(background: Any) -> bool:
    return getattr(background, "ndim", 0) > 1


def split_motion(motion: Motion | None) -> tuple[Motion | None, Motion | None]:
    """The fields that have a row for each view, and the others. `eqx.combine` joins them."""
    ranks = {"world_from_part": 3, "parts": 1}
    has_views = jax.tree.map_with_path(lambda path, x: jnp.ndim(x) > ranks[path[0].name], motion)
    return eqx.partition(motion, has_views)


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
    check_fixed("cameras", *pose_shape)
    views = pose_shape[0]
    for name, row in camera_shapes(cameras).items():
        if (shape := jnp.shape(getattr(cameras, name))) != (views, *row):
            raise ValueError(
                f"cameras.{name} has shape {list(shape)}: pass {[views, *row]}, a row for each "
                "view."
            )
    return views
