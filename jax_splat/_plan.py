"""The pre-pass: what a render will reserve, from shapes and options alone."""

import dataclasses
import math

from jax_splat._base.checks import MAX_VIEWS, static_bool, static_int
from jax_splat._ffi.operands import CAMERA_SHAPES
from jax_splat._ffi.outputs import PICTURES, Outputs
from jax_splat._ffi.request import Request
from jax_splat._ffi.table import Role, gradient_name, scratch_bytes
from jax_splat._options import DEFAULT_OPTIONS, Options


@dataclasses.dataclass(frozen=True)
class Plan:
    """The memory of one call, beyond its inputs and gradients.

    Attributes:
        capacity: List entries for each view.
        residual_bytes: Held from the forward pass to the backward pass, for all views. This
            includes the pictures, which the backward pass reads.
        scratch_bytes: Held during one pass, for all views. The larger of the two passes.
    """

    capacity: int
    residual_bytes: int
    scratch_bytes: int


def plan(
    count: int,
    height: int,
    width: int,
    *,
    channels: int = 3,
    views: int = 1,
    depth: str | None = None,
    normal: bool = False,
    depth_variance: bool = False,
    gradient: bool = True,
    probe: bool = False,
    options: Options = DEFAULT_OPTIONS,
) -> Plan:
    """What `render` or `rasterize` reserves for `views` views of one scene of `count` Gaussians.

    It fits every possible input. With `gradient=False` it is for the forward pass alone, and
    with `probe=True` for a call that differentiates a `Probe`.
    """
    request = Request(
        count, channels, height, width, options, Outputs(depth, normal, depth_variance)
    )
    operation = request.operation("render")
    capacity = int(dict(operation.attributes)["capacity"])
    views = static_int("views", views, 0, MAX_VIEWS)
    gradients = [*CAMERA_SHAPES, *["probe.absolute_means"] * static_bool("probe", probe)]
    has_gradient = static_bool("gradient", gradient)
    if views == 0:
        return Plan(capacity, 0, 0)

    def scratch(target: str, *per_view: str, **shared: tuple[int]) -> int:
        batches = dict.fromkeys(("image", *per_view), (views,)) | shared
        return scratch_bytes(target, operation.attributes, batches)

    if not has_gradient:
        return Plan(capacity, 0, scratch("render_forward"))
    kept = [b for b in operation.buffers if b.name in PICTURES or b.roles & Role.RESIDUALS]
    residual_bytes = views * sum(math.prod(b.shape) * b.dtype.itemsize for b in kept)
    backward = scratch("render_backward", *map(gradient_name, gradients), d_colors=(1,))
    return Plan(capacity, residual_bytes, max(scratch("render_forward", "residuals"), backward))
