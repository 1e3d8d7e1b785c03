"""`render`, and its two halves `project` and `rasterize`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Float

from jax_splat._camera import Camera
from jax_splat._checks import kernel_operand
from jax_splat._differentiable import Operation
from jax_splat._gaussians import Gaussians
from jax_splat._operands import camera_operands, scene_operands, splat_operands
from jax_splat._operations import project_operation, rasterize_operation, render_operation
from jax_splat._options import DEFAULT_OPTIONS, Options
from jax_splat._plan import Sizes
from jax_splat._results import Rendering, Splats, Stats

Background = Float[ArrayLike, " C"] | Sequence[float] | None


def render(
    gaussians: Gaussians,
    camera: Camera,
    *,
    background: Background = None,
    depth: str | None = None,
    normal: bool = False,
    window: None = None,
    probe: None = None,
    options: Options = DEFAULT_OPTIONS,
) -> Rendering:
    """Draws one scene from one camera. Use `jax.vmap` for more of either.

    It is differentiable, in reverse mode, with respect to every float input. `background` is
    black by default. `depth`, `normal`, `window` and `probe` are not supported yet.
    """
    _refuse_unsupported(depth=depth, normal=normal or None, window=window, probe=probe)
    scene, count, coefficients = scene_operands(gaussians)
    view = camera_operands(camera)
    sizes = Sizes.checked(count, camera.height, camera.width, options)
    return _draw(render_operation(sizes, options, coefficients), [*scene, *view], background)


def project(gaussians: Gaussians, camera: Camera, *, options: Options = DEFAULT_OPTIONS) -> Splats:
    """The first half of `render`: each Gaussian's footprint and colour in the camera's image."""
    scene, count, coefficients = scene_operands(gaussians)
    view = camera_operands(camera)
    sizes = Sizes.checked(count, camera.height, camera.width, options)
    return Splats(*project_operation(sizes, options, coefficients)(*scene, *view))


def rasterize(
    splats: Splats,
    *,
    height: int,
    width: int,
    background: Background = None,
    depth: str | None = None,
    normal: bool = False,
    window: None = None,
    probe: None = None,
    options: Options = DEFAULT_OPTIONS,
) -> Rendering:
    """The second half of `render`: sorts splats by depth and blends them.

    Of `options`, `max_alpha` and `capacity` act here and the rest in `project`.
    """
    _refuse_unsupported(depth=depth, normal=normal or None, window=window, probe=probe)
    operands, invalid = splat_operands(splats)
    sizes = Sizes.checked(len(operands[0]), height, width, options)
    return _draw(rasterize_operation(sizes, options), operands, background, invalid)


def _refuse_unsupported(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"{name} is not supported yet: leave it out.")


def _draw(
    operation: Operation,
    operands: Sequence[Array | None],
    background: Background,
    invalid_rows: Array | None = None,
) -> Rendering:
    if background is not None:
        background = kernel_operand("background", background, (3,), batch_of="backgrounds")
    image, alpha, visible, invalid, wanted_capacity = operation(
        *operands, jax.lax.stop_gradient(background)
    )
    if background is not None:
        image = _with_background_gradient(image, alpha, background)
    if invalid_rows is not None:
        invalid = invalid + jnp.sum(invalid_rows, dtype=jnp.int32)
    return Rendering(image, alpha, None, None, Stats(visible, invalid, wanted_capacity))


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
