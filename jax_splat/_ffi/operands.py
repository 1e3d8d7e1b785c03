"""From the public types to a kernel's operands, checked on the way."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jax_splat._base.checks import MAX_SIDE, ShapeSpec, check_instance, kernel_operand
from jax_splat._camera import Camera
from jax_splat._gaussians import Gaussians, Harmonics, check_rest_size
from jax_splat._plan import Request
from jax_splat._results import Splats
from jax_splat._window import Window

_splat_operand = functools.partial(kernel_operand, batch_of="sets of splats")


def scene_operands(gaussians: Gaussians) -> tuple[list[Array], Array, Array | None, int]:
    """The geometry, the colours or first harmonics, the other harmonics, and how many in all."""
    check_instance("gaussians", gaussians, Gaussians)
    operand = functools.partial(kernel_operand, batch_of="scenes")
    means = operand("gaussians.means", gaussians.means, ("N", 3))
    count = len(means)
    geometry = [
        means,
        operand("gaussians.log_scales", gaussians.log_scales, (count, 3)),
        operand("gaussians.quats", gaussians.quats, (count, 4)),
        operand("gaussians.opacity_logits", gaussians.opacity_logits, (count,)),
    ]
    if not isinstance(gaussians.colors, Harmonics):
        return geometry, operand("gaussians.colors", gaussians.colors, (count, "C")), None, 0
    base = operand("gaussians.colors.base", gaussians.colors.base, (count, 3))
    rest = operand("gaussians.colors.rest", gaussians.colors.rest, (count, "K-1", 3))
    check_rest_size("gaussians.colors.rest", rest)
    return geometry, base, rest if rest.shape[1] else None, rest.shape[1] + 1


def small_operand(name: str, value: Any, spec: ShapeSpec, batch_of: str) -> Array:
    """For the few numbers that kernels take in float32 only."""
    return kernel_operand(name, value, spec, batch_of=batch_of).astype(jnp.float32)


def camera_operands(camera: Camera) -> list[Array]:
    check_instance("camera", camera, Camera)
    return [
        small_operand("camera.camera_from_world", camera.camera_from_world, (4, 4), "cameras"),
        small_operand("camera.focal", camera.focal, (2,), "cameras"),
        small_operand("camera.center", camera.center, (2,), "cameras"),
    ]


def window_corner(window: Window) -> tuple[Array, Array]:
    return _edge("window.top", window.top), _edge("window.left", window.left)


def corner_operand(window: Window | None) -> Array | None:
    return None if window is None else jnp.stack(window_corner(window))


def _edge(name: str, value: Any) -> Array:
    # Any window further out than MAX_SIDE is as empty as one there, and this fits in int32.
    if isinstance(value, int | np.integer):
        return jnp.int32(max(-MAX_SIDE, min(int(value), MAX_SIDE)))
    if not jnp.issubdtype(getattr(value, "dtype", float), jnp.integer):
        raise TypeError(f"{name} is {value!r}: pass an integer, since windows hold whole pixels.")
    if value.dtype.itemsize >= 4:
        value = jnp.clip(value, max(-MAX_SIDE, jnp.iinfo(value.dtype).min), MAX_SIDE)
    return kernel_operand(name, value.astype(jnp.int32), (), batch_of="windows", dtype=jnp.int32)


def splat_colors(splats: Splats) -> Array:
    check_instance("splats", splats, Splats)
    means = _splat_operand("splats.means", splats.means, ("N", 2))
    return _splat_operand("splats.colors", splats.colors, (len(means), "C"))


def splat_operands(splats: Splats, request: Request) -> tuple[list[Array | None], Array | None]:
    """The operands, and the flags of the rows that were already found invalid."""

    def field(name: str, *row: int, dtype: Any = None) -> Array:
        value = getattr(splats, name)
        return _splat_operand(f"splats.{name}", value, (request.count, *row), dtype=dtype)

    def optional(name: str, width: int, is_needed: bool, keyword: str) -> Array | None:
        if is_needed and getattr(splats, name) is None:
            raise ValueError(f"splats.{name} is None: pass {keyword} to project as well.")
        return field(name, width) if is_needed else None

    operands = [
        field("means", 2),
        field("conics", 3),
        field("opacities"),
        field("colors", request.channels),
        field("depths"),
        optional("depth_slopes", 2, request.is_sloped, f"depth={request.depth!r}"),
        optional("normals", 3, request.normal, "normal=True"),
        field("radii", 2, dtype=jnp.int32),
    ]
    return operands, None if splats.invalid is None else field("invalid", dtype=jnp.bool_)
