"""Runs an operation on the public types, and gives its outputs as public types."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Float

from jax_splat._camera import Camera
from jax_splat._ffi.call import Operation
from jax_splat._ffi.differentiable import run
from jax_splat._ffi.operands import (
    corner_operand,
    field_operands,
    invalid_rows,
    probe_operands,
    ray_operands,
    scene_operands,
    scene_request,
    small_operand,
    splat_colors,
)
from jax_splat._ffi.outputs import PICTURES, Outputs
from jax_splat._ffi.request import Request
from jax_splat._ffi.traced_splats import check_footprint, scene_of, with_ellipsoids
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import Options
from jax_splat._probe import Probe
from jax_splat._results import Rendering, Splats, Stats
from jax_splat._window import Window

Background = Float[ArrayLike, " C"] | Sequence[float] | None


def draw_scene(
    gaussians: Gaussians,
    camera: Camera,
    motion: Motion | None,
    background: Background,
    outputs: Outputs,
    window: Window | None,
    probe: Probe | None,
    options: Options,
    stored: Gaussians | None = None,
) -> Rendering:
    """For `render_deferred`, `gaussians` is `stored` cast to float32, for the sake of its gradient.

    The kernels read the stored types, so XLA cancels the two casts and makes no copy.
    """
    request, operands = scene_request(gaussians, camera, motion, outputs, window, options)
    operation = dataclasses.replace(request, is_deferred=stored is not None).operation("render")
    if stored is not None:
        types = tuple((name, leaf.dtype) for name, leaf in scene_operands(stored).items())
        operation = dataclasses.replace(operation, stored_types=types)
    operands |= ray_operands(operation, camera, operands, window)
    return _draw(request, operation, operands, background, probe)


def project_scene(
    gaussians: Gaussians,
    camera: Camera,
    motion: Motion | None,
    outputs: Outputs,
    options: Options,
    *,
    is_whitened: bool = False,
) -> Splats:
    """Whitened splats are exact for needles, but only `draw_splats` can read them."""
    request, operands = scene_request(gaussians, camera, motion, outputs, None, options)
    if options.footprint != "projected":
        splats = _project(dataclasses.replace(request, outputs=Outputs()), operands)
        return with_ellipsoids(splats, gaussians, camera, motion)
    return _project(dataclasses.replace(request, is_whitened=is_whitened), operands)


def _project(request: Request, operands: dict[str, Array]) -> Splats:
    operation = request.operation("project")
    colors, period = operands["colors"], operands.get("period")
    if request.channels == 3:
        return Splats(**_fields("splats", run(operation, operands)), period=period)
    # The kernel only checks other numbers of channels, which need no work.
    fields = _fields("splats", run(operation, operands | {"colors": jax.lax.stop_gradient(colors)}))
    is_drawn = fields["radii"][:, :1] > 0
    return Splats(
        **fields, colors=jnp.where(is_drawn, colors.astype(jnp.float32), 0), period=period
    )


def draw_splats(
    splats: Splats,
    size: tuple[int, int],
    background: Background,
    outputs: Outputs,
    window: Window | None,
    probe: Probe | None,
    options: Options,
    *,
    is_whitened: bool = False,
) -> Rendering:
    check_footprint(splats, options)
    if splats.camera is not None:
        scene, skipped = scene_of(splats, size)
        how = background, outputs, window, probe, options
        rendering = draw_scene(scene, splats.camera, splats.motion, *how)
        return _with_invalid(rendering, splats, scene.count, -jnp.sum(skipped, dtype=jnp.int32))
    count, channels = splat_colors(splats).shape
    wraps = splats.period is not None
    request = Request(
        count, channels, *size, options, outputs, window, wraps=wraps, is_whitened=is_whitened
    )
    operation = request.operation("rasterize")
    operands = field_operands("splats", splats, operation, "sets of splats")
    if wraps:
        operands["period"] = small_operand("splats.period", splats.period, (), "sets of splats")
    return _with_invalid(_draw(request, operation, operands, background, probe), splats, count)


def _with_invalid(rendering: Rendering, splats: Splats, count: int, more: Any = 0) -> Rendering:
    """Also counts the rows that `project` found invalid."""
    if (flags := invalid_rows(splats, count)) is not None:
        more += jnp.sum(flags, dtype=jnp.int32)
    return eqx.tree_at(lambda x: x.stats.invalid, rendering, rendering.stats.invalid + more)


def _fields(owner: str, buffers: dict[str, Array]) -> dict[str, Any]:
    prefix = f"{owner}."
    return {name.removeprefix(prefix): x for name, x in buffers.items() if name.startswith(prefix)}


def _draw(
    request: Request,
    operation: Operation,
    operands: dict[str, Array],
    background: Background,
    probe: Probe | None,
) -> Rendering:
    behind = None
    if background is not None:
        behind = small_operand("background", background, (request.channels,), "backgrounds")
    others = {"window": corner_operand(request.window), "background": behind}
    if request.wraps:
        others["periods"] = jnp.broadcast_to(operands["period"], request.count)
    sums = run(operation, operands | others | probe_operands(probe, operation, request.channels))
    if behind is not None:
        sums["image"] = _with_background_gradient(sums["image"], sums["alpha"], behind)
    finished = request.outputs.finished(sums)
    pictures: dict[str, Any] = {name: finished.get(name) for name in PICTURES}
    return Rendering(**pictures, stats=Stats(**_fields("stats", sums)))


# The kernel draws the background, but XLA sums its gradient: a tree of additions stays accurate
# over millions of pixels, where atomics on one address would not.
@jax.custom_jvp
def _with_background_gradient(
    image: Float[Array, "H W C"], alpha: Float[Array, "H W"], background: Float[Array, " C"]
) -> Float[Array, "H W C"]:
    return image


def _background_jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Any]:
    # Called again, so that a derivative of this derivative reaches the background too.
    image, alpha = _with_background_gradient(*primals), primals[1]
    d_image, _, d_background = tangents
    if isinstance(d_background, SymbolicZero):
        return image, d_image
    through = (1 - alpha)[..., None] * d_background
    return image, through if isinstance(d_image, SymbolicZero) else d_image + through


_with_background_gradient.defjvp(_background_jvp, symbolic_zeros=True)
