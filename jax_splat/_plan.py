"""The pre-pass: what a render will reserve, from shapes and options alone."""

import dataclasses
import os
from collections.abc import Sequence

from jax_splat._base.checks import (
    MAX_CHANNELS,
    MAX_SIDE,
    MAX_VIEWS,
    check_instance,
    static_int,
)
from jax_splat._base.constants import MAX_COUNT
from jax_splat._ffi import native
from jax_splat._options import DEFAULT_OPTIONS, Options, static_bool
from jax_splat._window import Window

# In the order of `Depth` in kernels/math/projection.h.
DEPTHS = (None, "center", "surface", "median")

# Enough work to fill a large GPU, and a small part of its memory.
_GROUP_BYTES = 2**30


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


@dataclasses.dataclass(frozen=True)
class Request:
    """All that is static about a render. The sizes that follow are in kernels/common/plan.h."""

    count: int
    channels: int
    size: tuple[int, int]  # Of the whole image.
    window: tuple[int, int] | None
    depth: str | None
    normal: bool
    options: Options
    group_bytes: int

    @classmethod
    def checked(
        cls,
        count: int,
        channels: int,
        size: tuple[int, int],
        window: Window | None,
        depth: str | None,
        normal: bool,
        options: Options,
    ) -> "Request":
        check_instance("options", options, Options)
        if window is not None:
            check_instance("window", window, Window)
        if not isinstance(depth, str | None) or depth not in DEPTHS:
            raise ValueError(f"depth is {depth!r}: pass one of {', '.join(map(repr, DEPTHS))}.")
        return cls(
            static_int("the number of Gaussians", count, 0, MAX_COUNT),
            static_int("the number of channels in colors", channels, 1, MAX_CHANNELS),
            (static_int("height", size[0], 1, MAX_SIDE), static_int("width", size[1], 1, MAX_SIDE)),
            None if window is None else (window.height, window.width),
            depth,
            static_bool("normal", normal),
            options,
            _group_bytes(),
        )

    @property
    def pixels(self) -> tuple[int, int]:
        return self.window or self.size

    @property
    def is_sloped(self) -> bool:
        return self.depth in ("surface", "median")

    @property
    def is_wide(self) -> bool:
        """Whether blending reads colours from the scene, as it does unless there are three."""
        return self.channels != 3

    def sizes(
        self, views: int = 1, color_items: int = 0, is_probed: bool = False
    ) -> dict[str, int]:
        """`color_items` is the batch size of the colours' gradient."""
        capacity = -1 if self.options.capacity is None else min(self.options.capacity, 2**62)
        shapes = self.count, *self.pixels, self.channels, self.normal, self.window is not None
        amounts = capacity, self.group_bytes, views, color_items
        modes = DEPTHS.index(self.depth), is_probed, self.options.deterministic
        return native.cpu().plan(*shapes, *amounts, *modes)


@dataclasses.dataclass(frozen=True)
class ForwardScratch:
    """Bytes of scratch, from the number of views and the batch size of each result."""

    request: Request
    residuals_slot: int

    def __call__(self, views: int, result_items: Sequence[int]) -> int:
        keeps_residuals = any(result_items[self.residuals_slot :])
        return self.request.sizes(views)["forward" if keeps_residuals else "forward_alone"]


@dataclasses.dataclass(frozen=True)
class BackwardScratch:
    request: Request
    colors_slot: int
    absolute_means_slot: int

    def __call__(self, views: int, result_items: Sequence[int]) -> int:
        is_probed = any(result_items[self.absolute_means_slot :][:1])
        return self.request.sizes(views, result_items[self.colors_slot], is_probed)["backward"]


@dataclasses.dataclass(frozen=True)
class ProjectBackwardScratch:
    request: Request

    def __call__(self, views: int, result_items: Sequence[int]) -> int:
        return self.request.sizes(views)["project_backward"]


def plan(
    count: int,
    height: int,
    width: int,
    *,
    channels: int = 3,
    views: int = 1,
    depth: str | None = None,
    normal: bool = False,
    gradient: bool = True,
    probe: bool = False,
    options: Options = DEFAULT_OPTIONS,
) -> Plan:
    """What `render` or `rasterize` reserves for `views` views of one scene of `count` Gaussians.

    It fits every possible input. With `gradient=False` it is for the forward pass alone, and
    with `probe=True` for a call that differentiates a `Probe`.
    """
    request = Request.checked(count, channels, (height, width), None, depth, normal, options)
    views = static_int("views", views, 0, MAX_VIEWS)
    sizes = request.sizes(views, color_items=1, is_probed=static_bool("probe", probe))
    if not static_bool("gradient", gradient):
        return Plan(sizes["capacity"], 0, sizes["forward_alone"])
    floats_per_pixel = request.channels + 1 + (depth is not None) + 3 * request.normal
    picture_bytes = 4 * floats_per_pixel * request.size[0] * request.size[1]
    residual_bytes = views * (sizes["drawing"] + picture_bytes)
    return Plan(sizes["capacity"], residual_bytes, max(sizes["forward"], sizes["backward"]))


def _group_bytes() -> int:
    setting = os.environ.get("JAX_SPLAT_GROUP_BYTES") or str(_GROUP_BYTES)
    if not setting.isdecimal():
        raise ValueError(f"JAX_SPLAT_GROUP_BYTES is {setting!r}: set it to a number of bytes.")
    return min(int(setting), 2**62)
