"""From the public types to a kernel's operands, checked on the way."""

import functools

import jax.numpy as jnp
from jaxtyping import Array

from jax_splat._camera import Camera
from jax_splat._checks import check_channels, check_instance, kernel_operand
from jax_splat._gaussians import Gaussians, Harmonics, check_rest_size
from jax_splat._results import Splats


def scene_operands(gaussians: Gaussians) -> tuple[list[Array | None], int, int]:
    """The operands, the number of rows, and the number of harmonics (0 for plain colours)."""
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
        colors = operand("gaussians.colors", gaussians.colors, (count, "C"))
        check_channels("gaussians.colors", colors.shape[1])
        return [*geometry, colors, None], count, 0
    base = operand("gaussians.colors.base", gaussians.colors.base, (count, 3))
    rest = operand("gaussians.colors.rest", gaussians.colors.rest, (count, "K-1", 3))
    check_rest_size("gaussians.colors.rest", rest)
    return [*geometry, base, rest if rest.shape[1] else None], count, rest.shape[1] + 1


def camera_operands(camera: Camera) -> list[Array]:
    check_instance("camera", camera, Camera)
    if camera.model != "pinhole":
        raise NotImplementedError(f"model={camera.model!r} is not supported yet: use 'pinhole'.")
    operand = functools.partial(kernel_operand, batch_of="cameras")
    return [
        operand("camera.camera_from_world", camera.camera_from_world, (4, 4)),
        operand("camera.focal", camera.focal, (2,)),
        operand("camera.center", camera.center, (2,)),
    ]


def splat_operands(splats: Splats) -> tuple[list[Array], Array | None]:
    """The operands, and the flags of the rows that were already found invalid."""
    check_instance("splats", splats, Splats)
    operand = functools.partial(kernel_operand, batch_of="sets of splats")
    means = operand("splats.means", splats.means, ("N", 2))
    count = len(means)
    colors = operand("splats.colors", splats.colors, (count, "C"))
    check_channels("splats.colors", colors.shape[1])
    operands = [
        means,
        operand("splats.conics", splats.conics, (count, 3)),
        operand("splats.opacities", splats.opacities, (count,)),
        colors,
        operand("splats.depths", splats.depths, (count,)),
        operand("splats.radii", splats.radii, (count, 2), dtype=jnp.int32),
    ]
    if splats.invalid is None:
        return operands, None
    return operands, operand("splats.invalid", splats.invalid, (count,), dtype=jnp.bool_)
