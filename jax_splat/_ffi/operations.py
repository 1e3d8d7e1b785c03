"""The operations, with their buffers in the order of kernels/binding/operations.cc.

scene    means, log_scales, quats, opacity_logits, colors, rest
camera   camera_from_world, focal, center
splats   means, conics, opacities, colors, depths, depth_slopes, normals, radii
picture  image, alpha, sum of depths, sum of normals
probe    means, absolute_means, radii; all three or none
stats    visible, invalid, wanted_capacity
"""

import jax
import numpy as np

from jax_splat._camera import MODELS
from jax_splat._ffi.differentiable import Operation
from jax_splat._ffi.kernel import Attributes, Kernel
from jax_splat._plan import DEPTHS, BackwardScratch, ForwardScratch, ProjectBackwardScratch, Request

# Positions among the operands, of which the window's corner is always the first.
_CORNER_SCENE_AND_CAMERA = tuple(range(10))
_SCENE_COLORS, _SPLAT_COLORS = 5, 4
_SCENE_PROBE, _SPLAT_PROBE = 11, 10

_STATS = (jax.ShapeDtypeStruct((), np.int32),) * 3


def render_operation(request: Request, coefficients: int, model: str) -> Operation:
    """Corner, scene, camera, background, probe → picture, stats."""
    attributes = _attributes(request, coefficients, model)
    saved = _CORNER_SCENE_AND_CAMERA
    return _drawing("render", request, attributes, _SCENE_COLORS, _SCENE_PROBE, saved)


def rasterize_operation(request: Request) -> Operation:
    """Corner, splats, background, probe → picture, stats."""
    attributes = _attributes(request, 0, MODELS[0])
    saved = 0, _SPLAT_COLORS
    return _drawing("rasterize", request, attributes, _SPLAT_COLORS, _SPLAT_PROBE, saved)


def project_operation(request: Request, coefficients: int, model: str) -> Operation:
    """No corner, scene, camera → splats, invalid. It leaves out wide colours."""
    attributes, count = _attributes(request, coefficients, model), request.count
    floats = (
        _floats(count, 2),
        _floats(count, 3),
        _floats(count),
        None if request.is_wide else _floats(count, 3),
        _floats(count),
        _floats(count, 2) if request.is_sloped else None,
        _floats(count, 3) if request.normal else None,
    )
    return Operation(
        Kernel("jax_splat_project_forward", attributes, None),
        Kernel("jax_splat_project_backward", attributes, ProjectBackwardScratch(request)),
        floats,
        (jax.ShapeDtypeStruct((count, 2), np.int32), jax.ShapeDtypeStruct((count,), np.bool_)),
        residuals=(),
        saved_operands=_CORNER_SCENE_AND_CAMERA,
        saved_outputs=(len(floats),),
    )


def additive_operation(request: Request) -> Operation:
    """Corner, sigmas, coords, colors, dmax → picture, stats. Backward reads only the operands."""
    attributes = _attributes(request, 0, MODELS[0])
    picture = (_floats(*request.pixels, request.channels), None, None, None)
    scratch = ForwardScratch(request, len(picture) + len(_STATS))
    return Operation(
        Kernel("jax_splat_additive_forward", attributes, scratch),
        Kernel("jax_splat_additive_backward", attributes, None),
        picture,
        _STATS,
        residuals=(),
        saved_operands=tuple(range(5)),
        saved_outputs=(),
    )


def _drawing(
    name: str,
    request: Request,
    attributes: Attributes,
    colors_slot: int,
    probe_slot: int,
    saved_operands: tuple[int, ...],
) -> Operation:
    picture = (
        _floats(*request.pixels, request.channels),
        _floats(*request.pixels),
        _floats(*request.pixels) if request.depth else None,
        _floats(*request.pixels, 3) if request.normal else None,
    )
    forward_scratch = ForwardScratch(request, len(picture) + len(_STATS))
    backward_scratch = BackwardScratch(request, colors_slot, absolute_means_slot=probe_slot + 1)
    return Operation(
        Kernel(f"jax_splat_{name}_forward", attributes, forward_scratch),
        Kernel(f"jax_splat_{name}_backward", attributes, backward_scratch),
        picture,
        _STATS,
        residuals=(jax.ShapeDtypeStruct((request.sizes()["drawing"] // 4,), np.uint32),),
        saved_operands=saved_operands,
        saved_outputs=tuple(range(len(picture))),
        first_unread=probe_slot,
    )


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def _attributes(request: Request, coefficients: int, model: str) -> Attributes:
    """`coefficients` is the number of harmonics, or 0 for plain colours."""
    options, limit = request.options, float(np.finfo(np.float32).max)
    integers = {
        "count": request.count,
        "channels": request.channels,
        "coefficients": coefficients,
        "capacity": request.sizes()["capacity"],
        "group_bytes": request.group_bytes,
        "height": request.size[0],
        "width": request.size[1],
        "window_height": request.pixels[0],
        "window_width": request.pixels[1],
        "lens": MODELS.index(model),
        "depth": DEPTHS.index(request.depth),
    }
    floats = {name: getattr(options, name) for name in ("near", "far", "blur", "max_alpha")}
    return (
        *((name, np.int64(value)) for name, value in integers.items()),
        *((name, np.float32(np.clip(value, -limit, limit))) for name, value in floats.items()),
        ("antialias", options.antialias),
        ("normal", request.normal),
        ("deterministic", options.deterministic),
    )
