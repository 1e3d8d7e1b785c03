"""The three operations, with their buffers in the order of kernels/binding/operations.cc.

A scene is `means, log_scales, quats, opacity_logits, colors, rest`, a camera is
`camera_from_world, focal, center`, and splats are `means, conics, opacities, colors, depths, radii`.
"""

import jax
import numpy as np

from jax_splat._differentiable import Operation
from jax_splat._kernel import Attributes, Kernel
from jax_splat._options import Options
from jax_splat._plan import Scratch, Sizes

_SCENE_AND_CAMERA = tuple(range(9))


def render_operation(sizes: Sizes, options: Options, coefficients: int) -> Operation:
    """Scene, camera, background → image, alpha, visible, invalid, wanted_capacity."""
    return _drawing("render", sizes, _attributes(sizes, options, coefficients), _SCENE_AND_CAMERA)


def rasterize_operation(sizes: Sizes, options: Options) -> Operation:
    """Splats, background → the outputs of `render_operation`."""
    return _drawing("rasterize", sizes, _attributes(sizes, options, 0), saved_operands=())


def project_operation(sizes: Sizes, options: Options, coefficients: int) -> Operation:
    """Scene, camera → splats, invalid."""
    attributes, count = _attributes(sizes, options, coefficients), sizes.count
    floats = [_floats(count, *row) for row in ((2,), (3,), (), (3,), ())]
    radii = jax.ShapeDtypeStruct((count, 2), np.int32)
    return Operation(
        Kernel("jax_splat_project_forward", attributes, None),
        Kernel("jax_splat_project_backward", attributes, None),
        outputs=(*floats, radii, jax.ShapeDtypeStruct((count,), np.bool_)),
        residuals=(),
        saved_operands=_SCENE_AND_CAMERA,
        saved_outputs=(len(floats),),
    )


def _drawing(
    name: str, sizes: Sizes, attributes: Attributes, saved_operands: tuple[int, ...]
) -> Operation:
    stat = jax.ShapeDtypeStruct((), np.int32)
    pixels = sizes.height, sizes.width
    return Operation(
        Kernel(f"jax_splat_{name}_forward", attributes, Scratch(sizes, "forward")),
        Kernel(f"jax_splat_{name}_backward", attributes, Scratch(sizes, "backward")),
        outputs=(_floats(*pixels, 3), _floats(*pixels), stat, stat, stat),
        residuals=(jax.ShapeDtypeStruct((sizes.residual_bytes_per_view // 4,), np.uint32),),
        saved_operands=saved_operands,
        saved_outputs=(0, 1),
    )


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _attributes(sizes: Sizes, options: Options, coefficients: int) -> Attributes:
    """`coefficients` is the number of harmonics, or 0 for plain colours."""
    limit = float(np.finfo(np.float32).max)
    integers = {name: getattr(sizes, name) for name in ("count", "capacity", "height", "width")}
    floats = {name: getattr(options, name) for name in ("near", "far", "blur", "max_alpha")}
    return (
        *((name, np.int64(value)) for name, value in integers.items()),
        *((name, np.float32(np.clip(value, -limit, limit))) for name, value in floats.items()),
        ("antialias", options.antialias),
        ("coefficients", np.int64(coefficients)),
    )
