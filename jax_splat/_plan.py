"""The pre-pass: what a render will reserve, from shapes and options alone."""

import dataclasses

from jax_splat import _native
from jax_splat._checks import (
    MAX_COUNT,
    MAX_SIDE,
    MAX_VIEWS,
    check_channels,
    check_instance,
    static_int,
)
from jax_splat._options import DEFAULT_OPTIONS, Options


@dataclasses.dataclass(frozen=True)
class Plan:
    """The memory of one call, beyond its inputs, outputs and gradients.

    Attributes:
        capacity: List entries for each view.
        residual_bytes: Held from the forward pass to the backward pass, for all views.
        scratch_bytes: Held during one pass, for all views. The larger of the two passes.
    """

    capacity: int
    residual_bytes: int
    scratch_bytes: int


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The shapes that decide every buffer. The formulas are in kernels/common/plan.h."""

    count: int
    height: int
    width: int
    requested_capacity: int | None

    @classmethod
    def checked(cls, count: int, height: int, width: int, options: Options) -> "Sizes":
        check_instance("options", options, Options)
        if options.deterministic:
            raise NotImplementedError("deterministic=True is not supported yet: leave it False.")
        return cls(
            static_int("the number of Gaussians", count, 0, MAX_COUNT),
            static_int("height", height, 1, MAX_SIDE),
            static_int("width", width, 1, MAX_SIDE),
            options.capacity,
        )

    @property
    def capacity(self) -> int:
        return self._for(1)["capacity"]

    @property
    def residual_bytes_per_view(self) -> int:
        return self._for(1)["residual_bytes_per_view"]

    def _for(self, views: int) -> dict[str, int]:
        request = -1 if self.requested_capacity is None else min(self.requested_capacity, 2**62)
        return _native.cpu().plan(self.count, self.height, self.width, views, request)


@dataclasses.dataclass(frozen=True)
class Scratch:
    """Bytes of scratch for a number of views. Unlike a closure, equal ones compare equal."""

    sizes: Sizes
    direction: str

    def __call__(self, views: int) -> int:
        return self.sizes._for(views)[f"{self.direction}_scratch_bytes"]


def plan(
    count: int,
    height: int,
    width: int,
    *,
    channels: int = 3,
    views: int = 1,
    options: Options = DEFAULT_OPTIONS,
) -> Plan:
    """What `render` or `rasterize` reserves for `count` Gaussians. It fits every possible input."""
    sizes = Sizes.checked(count, height, width, options)
    check_channels("channels", static_int("channels", channels, 1))
    views = static_int("views", views, 0, MAX_VIEWS)
    scratch_bytes = max(Scratch(sizes, direction)(views) for direction in ("forward", "backward"))
    return Plan(sizes.capacity, views * sizes.residual_bytes_per_view, scratch_bytes)
