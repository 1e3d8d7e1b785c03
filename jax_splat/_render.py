"""`render`, and its two halves `project` and `rasterize`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Float

from jax_splat._camera import Camera
from jax_splat._ffi.differentiable import Operation
from jax_splat._ffi.operands import (
    camera_operands,
    corner_operand,
    scene_operands,
    small_operand,
    splat_colors,
    splat_operands,
)
from jax_splat._ffi.operations import project_operation, rasterize_operation, render_operation
from jax_splat._gaussians import Gaussians
from jax_splat._options import DEFAULT_OPTIONS, Options
from jax_splat._plan import Request
from jax_splat._probe import Probe, probe_operands
from jax_splat._results import Rendering, Splats, Stats
from jax_splat._window import Window

Background = Float[ArrayLike, " C"] | Sequence[float] | None


def render(
    gaussians: Gaussians,
    camera: Camera,
    *,
    background: Background = None,
    depth: str | None = None,
    normal: bool = False,
    window: Window | None = None,
    probe: Probe | None = None,
    options: Options = DEFAULT_OPTIONS,
) -> Rendering:
    """Draws one scene from one camera. Use `jax.vmap` for more of either.

    It is differentiable, in reverse mode, with respect to every float input.

    Args:
        background: One value for each channel. Zero by default.
        depth: Also gives camera z: the weighted mean of the Gaussians' `"center"` or of their
            densest points along the ray (`"surface"`), or that point of the `"median"` Gaussian.
        normal: Also gives unit normals in the camera's frame.
        window: Draws only this part of the picture.
        probe: Changes nothing, but its gradient holds statistics for densification. See `Probe`.
    """
    return render_widened(
        gaussians, gaussians, camera, background, depth, normal, window, options, probe
    )


def render_widened(
    stored: Gaussians,
    gaussians: Gaussians,
    camera: Camera,
    background: Background,
    depth: str | None,
    normal: bool,
    window: Window | None,
    options: Options,
    probe: Probe | None = None,
) -> Rendering:
    """`render`, where `gaussians` may be `stored` cast to float32 for the sake of its gradient.

    The kernels read the stored types, so XLA cancels the two casts and makes no copy.
    """
    geometry, colors, rest, coefficients = scene_operands(gaussians)
    view = camera_operands(camera)
    size = camera.height, camera.width
    request = Request.checked(len(colors), colors.shape[1], size, window, depth, normal, options)
    operation = render_operation(request, coefficients, camera.model)
    if stored is not gaussians:
        types = (leaf.dtype if leaf.size else None for leaf in jax.tree.leaves(stored))
        operation = dataclasses.replace(operation, stored_types=(None, *types))
    return _draw(operation, request, window, [*geometry, colors, rest, *view], background, probe)


def project(
    gaussians: Gaussians,
    camera: Camera,
    *,
    depth: str | None = None,
    normal: bool = False,
    options: Options = DEFAULT_OPTIONS,
) -> Splats:
    """The first half of `render`: each Gaussian's footprint and colour in the camera's image.

    Pass the `depth` and `normal` that `rasterize` will get.
    """
    geometry, colors, rest, coefficients = scene_operands(gaussians)
    view = camera_operands(camera)
    size = camera.height, camera.width
    request = Request.checked(len(colors), colors.shape[1], size, None, depth, normal, options)
    # The kernel only checks wide colours, which need no work.
    read = jax.lax.stop_gradient(colors) if request.is_wide else colors
    means, conics, opacities, shaded, depths, slopes, normals, radii, invalid = project_operation(
        request, coefficients, camera.model
    )(None, *geometry, read, rest, *view)
    if request.is_wide:
        shaded = jnp.where(radii[:, :1] > 0, colors.astype(jnp.float32), 0)
    return Splats(means, conics, opacities, shaded, depths, radii, invalid, slopes, normals)


def rasterize(
    splats: Splats,
    *,
    height: int,
    width: int,
    background: Background = None,
    depth: str | None = None,
    normal: bool = False,
    window: Window | None = None,
    probe: Probe | None = None,
    options: Options = DEFAULT_OPTIONS,
) -> Rendering:
    """The second half of `render`: sorts splats by depth and blends them.

    Of `options`, `max_alpha` and `capacity` act here, `deterministic` in both, and the rest in
    `project`.
    """
    count, channels = splat_colors(splats).shape
    request = Request.checked(count, channels, (height, width), window, depth, normal, options)
    operands, invalid = splat_operands(splats, request)
    return _draw(
        rasterize_operation(request), request, window, operands, background, probe, invalid
    )


def _draw(
    operation: Operation,
    request: Request,
    window: Window | None,
    operands: Sequence[Array | None],
    background: Background,
    probe: Probe | None,
    invalid_rows: Array | None = None,
) -> Rendering:
    behind = None
    if background is not None:
        behind = small_operand("background", background, (request.channels,), "backgrounds")
    image, alpha, depth, normal, visible, invalid, wanted_capacity = operation(
        corner_operand(window),
        *operands,
        jax.lax.stop_gradient(behind),
        *probe_operands(probe, request),
    )
    if behind is not None:
        image = _with_background_gradient(image, alpha, behind)
    # The kernels give sums, which are zero where nothing is drawn.
    if request.depth in ("center", "surface"):
        depth = depth / jnp.where(alpha > 0, alpha, 1)
    if request.normal:
        # Spelled out, and kept from fusing into multiply-adds, so that no bit depends on the shape.
        x, y, z = jnp.split(jnp.maximum(normal * normal, 0), 3, axis=-1)
        squared = x + y + z
        normal = normal * jax.lax.rsqrt(jnp.where(squared > 1e-24, squared, 1))
    if invalid_rows is not None:
        invalid = invalid + jnp.sum(invalid_rows, dtype=jnp.int32)
    return Rendering(image, alpha, depth, normal, Stats(visible, invalid, wanted_capacity))


# The kernel draws the background, but XLA sums its gradient: a tree of additions stays accurate
# over millions of pixels, where atomics on one address would not.
@jax.custom_jvp
def _with_background_gradient(
    image: Float[Array, "H W C"], alpha: Float[Array, "H W"], background: Float[Array, " C"]
) -> Float[Array, "H W C"]:
    return image


def _background_jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Any]:
    (image, alpha, _), (d_image, _, d_background) = primals, tangents
    if isinstance(d_background, SymbolicZero):
        return image, d_image
    through = (1 - alpha)[..., None] * d_background
    return image, through if isinstance(d_image, SymbolicZero) else d_image + through


_with_background_gradient.defjvp(_background_jvp, symbolic_zeros=True)
