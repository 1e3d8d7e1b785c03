"""Deferred backpropagation: keep only the inputs, and draw again in the backward pass."""

import dataclasses
import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Array, ArrayLike, Float, Int

from jax_splat._base.checks import as_leaf, static_int
from jax_splat._camera import Camera
from jax_splat._ffi.draw import Background, draw_scene
from jax_splat._ffi.kernel import vary_alike
from jax_splat._ffi.operands import window_corner
from jax_splat._ffi.outputs import PICTURES, Outputs
from jax_splat._ffi.reverse_only import reverse_only
from jax_splat._ffi.rounding import GEOMETRY, saturated
from jax_splat._ffi.views import check_views, is_per_view, split_motion
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import DEFAULT_OPTIONS, Options
from jax_splat._results import Rendering
from jax_splat._sharding.explicit import batch_sharding, on_mesh_of, resharded, unsharded, ways
from jax_splat._window import Window

_Pictures = dict[str, Float[Array, "..."]]


class _Inputs(NamedTuple):
    gaussians: Gaussians
    cameras: Camera
    background: Float[Array, " C"] | Float[Array, "V C"] | None
    window: Window | None
    view_motion: Motion | None  # The fields that have a row for each view.
    shared_motion: Motion | None


_View = tuple[Camera, Float[Array, "*V C"] | None, Motion | None]


@dataclasses.dataclass(frozen=True)
class _Settings:
    patch_size: int | None
    outputs: Outputs
    options: Options


def render_deferred(
    gaussians: Gaussians,
    cameras: Camera,
    *,
    patch_size: int | None = None,
    background: Background | Float[ArrayLike, "V C"] = None,
    depth: str | None = None,
    normal: bool = False,
    depth_variance: bool = False,
    window: Window | None = None,
    options: Options = DEFAULT_OPTIONS,
    motion: Motion | None = None,
) -> Rendering:
    """`render` mapped over V stacked cameras, in the memory of one view.

    Nothing but the inputs is kept for the backward pass, which draws each view again. Use
    `jax.vmap` for several scenes.

    Args:
        patch_size: The side, in pixels, of the squares that the backward pass draws one at a time.
            Each projects the whole scene again. By default a patch is a whole view.
        background: One colour, or one for each view.
        motion: Each of its fields may have a leading axis of V.
    """
    if patch_size is not None:
        patch_size = static_int("patch_size", patch_size, 1)
    if isinstance(window, Window):
        window = Window(*window_corner(window), window.height, window.width)
    behind, outputs = as_leaf(background), Outputs(depth, normal, depth_variance)
    check_views(gaussians, cameras, motion, behind, outputs, window, None, options)
    inputs = _Inputs(gaussians, cameras, behind, window, *split_motion(motion))
    return _compiled(
        _Settings(patch_size, outputs, options), reverse_only("render_deferred", inputs)
    )


# Outside `jax.jit`, a bare loop would compile again at every call.
@functools.partial(jax.jit, static_argnums=0)
def _compiled(settings: _Settings, inputs: _Inputs) -> Rendering:
    """Where the views are sharded over an Explicit mesh, each device loops over its own."""
    leaves, structure = jax.tree.flatten(inputs)
    inputs = structure.unflatten(vary_alike(leaves))
    views = batch_sharding([jax.typeof(x) for x in jax.tree.leaves(_per_view(inputs))], 1)
    devices = ways(views.spec[0], views)

    def in_groups(leaf: Array) -> Array:
        shape = devices, len(leaf) // devices, *leaf.shape[1:]
        return jnp.reshape(resharded(leaf, views), shape, out_sharding=views)

    if devices == 1:
        return _deferred(settings, jax.tree.map(unsharded, inputs))
    axes: Any = (None, 0, 0 if is_per_view(inputs.background) else None, None, 0, None)
    places = (unsharded if axis is None else in_groups for axis in axes)
    draw = jax.vmap(lambda *own: _deferred(settings, _Inputs(*own)), axes)
    groups = draw(*map(jax.tree.map, places, inputs))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), groups)


def _per_view(inputs: _Inputs) -> _View:
    background = inputs.background if is_per_view(inputs.background) else None
    return inputs.cameras, background, inputs.view_motion


def _render_view(
    settings: _Settings,
    stored: Gaussians,
    inputs: _Inputs,
    view: _View,
) -> Rendering:
    camera, own_background, own_motion = view
    motion = eqx.combine(own_motion, inputs.shared_motion)
    background = inputs.background if own_background is None else own_background
    how = settings.outputs, inputs.window, None, settings.options
    return draw_scene(inputs.gaussians, camera, motion, background, *how, stored=stored)


def _forward(settings: _Settings, inputs: _Inputs) -> Rendering:
    draw = functools.partial(_render_view, settings, inputs.gaussians, inputs)
    return jax.lax.map(draw, _per_view(inputs))


def _forward_keeping_inputs(
    settings: _Settings, primals: Any
) -> tuple[Rendering, tuple[_Inputs, _Inputs]]:
    inputs = custom_vjp_primal_tree_values(primals)
    is_varied = jax.tree.map(lambda x: x.perturbed and eqx.is_inexact_array(x.value), primals)
    return _forward(settings, inputs), eqx.partition(inputs, is_varied)


def _backward(
    settings: _Settings, kept: tuple[_Inputs, _Inputs], cotangents: Rendering
) -> tuple[_Inputs | None]:
    varied, fixed = kept
    used = {
        name: cotangent
        for name in PICTURES
        if not isinstance(cotangent := getattr(cotangents, name), SymbolicZero | None)
    }
    views, height, width = cotangents.alpha.shape
    if not used or not views:
        return (None,)
    settings = dataclasses.replace(settings, outputs=settings.outputs.only(used))
    side = settings.patch_size or max(height, width)
    size = min(side, height), min(side, width)
    grid = views, -(-height // side), -(-width // side)
    stored = eqx.combine(varied, fixed).gaussians

    def add_patch(step: Int[Array, ""], total: _Inputs) -> _Inputs:
        view, row, column = jnp.unravel_index(step, grid)
        patch, seeds = _patch(used, view, (row * side, column * side), size)

        def draw(varied: _Inputs) -> _Pictures:
            inputs = eqx.combine(varied, fixed)
            inputs = inputs._replace(window=_within(inputs.window, patch))
            own = jax.tree.map(lambda leaf: leaf[view], _per_view(inputs))
            rendering = _render_view(settings, stored, inputs, own)
            return {name: getattr(rendering, name) for name in seeds}

        # The patches' gradients cancel, so they must not be rounded before the sum.
        (part,) = jax.vjp(draw, jax.tree.map(jnp.float32, varied))[1](seeds)
        return jax.tree.map(jnp.add, total, part)

    with on_mesh_of((kept, used)):
        zeros = jax.tree.map(lambda leaf: jnp.zeros_like(leaf, jnp.float32), varied)
        total = jax.lax.fori_loop(0, grid[0] * grid[1] * grid[2], add_patch, zeros)

    def rounded(path: Any, gradient: Array, leaf: Array) -> Array:
        saturates = settings.outputs.normal and path[-1].name in GEOMETRY
        return saturated(gradient, leaf.dtype) if saturates else gradient.astype(leaf.dtype)

    return (jax.tree.map_with_path(rounded, total, varied),)


def _patch(
    cotangents: _Pictures,
    view: Int[Array, ""],
    corner: tuple[Int[Array, ""], Int[Array, ""]],
    size: tuple[int, int],
) -> tuple[Window, _Pictures]:
    """A patch and its cotangents.

    One that would overhang is moved back inside, and the pixels that it then shares with earlier
    patches are zeroed. Padding instead would copy every cotangent.
    """
    whole = next(iter(cotangents.values())).shape[1:3]
    top, left = (jnp.minimum(corner[axis], whole[axis] - size[axis]) for axis in (0, 1))
    is_new = (top + jnp.arange(size[0]) >= corner[0])[:, None] & (
        left + jnp.arange(size[1]) >= corner[1]
    )

    def cut(pictures: Float[Array, "V H W *C"]) -> Float[Array, "h w *C"]:
        channels = pictures.shape[3:]
        start = (view, top, left, *(jnp.zeros_like(view) for _ in channels))
        piece = jax.lax.dynamic_slice(pictures, start, (1, *size, *channels))[0]
        return jnp.where(is_new[..., None] if channels else is_new, piece, 0)

    return Window(jnp.int32(top), jnp.int32(left), *size), jax.tree.map(cut, cotangents)


def _within(window: Window | None, patch: Window) -> Window:
    if window is None:
        return patch
    return Window(window.top + patch.top, window.left + patch.left, patch.height, patch.width)


_deferred = jax.custom_vjp(_forward, nondiff_argnums=(0,))
_deferred.defvjp(_forward_keeping_inputs, _backward, symbolic_zeros=True)
