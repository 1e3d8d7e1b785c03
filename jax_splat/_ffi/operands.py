"""From the public types to a kernel's operands, checked on the way."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jax_splat._base.checks import MAX_SIDE, ShapeSpec, check_instance, kernel_operand
from jax_splat._camera import Camera
from jax_splat._ffi.call import Operation
from jax_splat._ffi.outputs import Outputs
from jax_splat._ffi.request import Request
from jax_splat._gaussians import Gaussians, Harmonics, check_rest_size
from jax_splat._geometry.distortion import Distortion
from jax_splat._geometry.lenses import lens_of
from jax_splat._geometry.projection import cone_of, rays_of
from jax_splat._motion import Motion
from jax_splat._options import Options
from jax_splat._probe import Probe
from jax_splat._results import Splats
from jax_splat._window import Window

CAMERA_SHAPES = {"camera_from_world": (4, 4), "focal": (2,), "center": (2,)}

_splat_operand = functools.partial(kernel_operand, batch_of="sets of splats")


def scene_operands(gaussians: Gaussians) -> dict[str, Array]:
    """With spherical harmonics, `colors` is the first coefficient and `rest` the others."""
    check_instance("gaussians", gaussians, Gaussians)
    operand = functools.partial(kernel_operand, batch_of="scenes")
    means = operand("gaussians.means", gaussians.means, ("N", 3))
    count = len(means)
    operands = {"means": means}
    for name, row in {"log_scales": (3,), "quats": (4,), "opacity_logits": ()}.items():
        operands[name] = operand(f"gaussians.{name}", getattr(gaussians, name), (count, *row))
    if not isinstance(gaussians.colors, Harmonics):
        return operands | {"colors": operand("gaussians.colors", gaussians.colors, (count, "C"))}
    base = operand("gaussians.colors.base", gaussians.colors.base, (count, 3))
    rest = operand("gaussians.colors.rest", gaussians.colors.rest, (count, "K-1", 3))
    check_rest_size("gaussians.colors.rest", rest)
    return operands | {"colors": base} | ({"rest": rest} if rest.shape[1] else {})


def scene_request(
    gaussians: Gaussians,
    camera: Camera,
    motion: Motion | None,
    outputs: Outputs,
    window: Window | None,
    options: Options,
) -> tuple[Request, dict[str, Array]]:
    """With the operands of the scene, the camera and the motion."""
    operands = scene_operands(gaussians) | _camera_operands(camera)
    count, channels = operands["colors"].shape
    operands |= _motion_operands(motion, count)
    check_instance("options", options, Options)
    if options.footprint != "projected":
        operands["cone"] = cone_of(jax.lax.stop_gradient(_in_float32(camera, operands)))
    if options.footprint == "surfel":
        operands["log_scales"] = jnp.where(np.arange(3) < 2, operands["log_scales"], -np.inf)
    colors = gaussians.colors
    request = Request(
        *(count, channels, camera.height, camera.width, options, outputs, window),
        coefficients=colors.rest.shape[1] + 1 if isinstance(colors, Harmonics) else 0,
        lens=camera.model,
        distortions=len(operands.get("distortion", ())),
        has_shutter="shutter" in operands,
        wraps="period" in operands,
        parts=len(operands.get("world_from_part", ())),
    )
    return request, operands


def ray_operands(
    operation: Operation, camera: Camera, operands: dict[str, Array], window: Window | None
) -> dict[str, Array]:
    """Those of the window's pixels, if the operation needs any. `operands` has the camera's."""
    if all(buffer.name != "rays" for buffer in operation.buffers):
        return {}
    drawn, corner = window or camera, (0, 0) if window is None else window_corner(window)
    return {"rays": rays_of(_in_float32(camera, operands), corner, (drawn.height, drawn.width))}


def _in_float32(camera: Camera, operands: dict[str, Array]) -> Camera:
    """With no pose or shutter, so that cameras which differ only in those share their rays."""
    lens = {name: operands.get(name) for name in ("focal", "center", "distortion")}
    return dataclasses.replace(camera, camera_from_world=jnp.eye(4), shutter=None, **lens)


def small_operand(name: str, value: Any, spec: ShapeSpec, batch_of: str) -> Array:
    """For the few numbers that kernels take in float32 only."""
    return kernel_operand(name, value, spec, batch_of=batch_of).astype(jnp.float32)


def camera_shapes(camera: Camera) -> dict[str, tuple[int, ...]]:
    """Of the fields that one such camera has."""
    shapes: dict[str, tuple[int, ...]] = dict(CAMERA_SHAPES)
    if camera.distortion is not None:
        counts = lens_of(camera.model).coefficient_counts
        if not counts:
            raise ValueError(f"an {camera.model} camera has no distortion: set it to None.")
        given = np.shape(camera.distortion)[-1:]
        shapes["distortion"] = given if given and given[0] in counts else counts[:1]
    return shapes | ({} if camera.shutter is None else {"shutter": (6,)})


def _camera_operands(camera: Camera) -> dict[str, Array]:
    check_instance("camera", camera, Camera)
    operands = {
        name: small_operand(f"camera.{name}", getattr(camera, name), shape, "cameras")
        for name, shape in camera_shapes(camera).items()
    }
    if "distortion" in operands:
        fixed = jax.lax.stop_gradient(operands["distortion"])
        operands["fold"] = _squared_fold(fixed, fisheye=camera.model == "fisheye")
    if camera.model == "equirectangular":
        operands["period"] = 2 * math.pi * operands["focal"][0]
    return operands


@functools.partial(jax.jit, static_argnames="fisheye")
def _squared_fold(coefficients: Array, *, fisheye: bool) -> Array:
    return jnp.float32(Distortion.of(coefficients, fisheye=fisheye).past_fold(jnp) ** 2)


def _motion_operands(motion: Motion | None, count: int) -> dict[str, Array]:
    if motion is None:
        return {}
    check_instance("motion", motion, Motion)
    matrices = small_operand(
        "motion.world_from_part", motion.world_from_part, ("P", 4, 4), "motions"
    )
    if motion.parts is None:
        if len(matrices) != count:
            raise ValueError(
                f"motion has {len(matrices):,} matrices for {count:,} Gaussians: pass one for "
                "each, or pass parts, the index of each Gaussian's matrix."
            )
        return {"world_from_part": matrices}
    parts = kernel_operand(
        "motion.parts", motion.parts, (count,), batch_of="motions", dtype=jnp.int32
    )
    return {"world_from_part": matrices, "parts": parts}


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


def field_operands(name: str, module: Any, operation: Operation, batch_of: str) -> dict[str, Array]:
    """The fields of `module` that the operation lists, as `name.field`."""
    operands = {}
    for buffer in operation.buffers:
        owner, _, field = buffer.name.partition(".")
        if owner != name:
            continue
        if (value := getattr(module, field)) is None and name == "splats":
            raise ValueError(
                f"{buffer.name} is None: pass the keywords for outputs, such as depth and normal, "
                "to project as well."
            )
        dtype = None if buffer.dtype == np.float32 else buffer.dtype
        operands[buffer.name] = kernel_operand(
            buffer.name, value, buffer.shape, batch_of=batch_of, dtype=dtype
        )
    return operands


def invalid_rows(splats: Splats, count: int) -> Array | None:
    """The flags of the rows that `project` found invalid."""
    if splats.invalid is None:
        return None
    return _splat_operand("splats.invalid", splats.invalid, (count,), dtype=jnp.bool_)


def probe_operands(probe: Probe | None, operation: Operation, channels: int) -> dict[str, Array]:
    if probe is None:
        return {}
    check_instance("probe", probe, Probe)
    if channels != 3:
        raise ValueError(
            f"a probe needs 3 channels, but colors has {channels}: other numbers are drawn "
            "in several passes, whose absolute gradients do not add up. Probe a render of three "
            "channels, and draw the others without a probe."
        )
    return field_operands("probe", probe, operation, "probes")
