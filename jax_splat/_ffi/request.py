"""All that is static about a render, checked, and the operation that follows from it."""

import dataclasses
import os

import numpy as np

from jax_splat._base.checks import MAX_CHANNELS, MAX_SIDE, check_instance, static_int
from jax_splat._base.constants import MAX_COUNT
from jax_splat._ffi import native
from jax_splat._ffi.call import Operation
from jax_splat._ffi.outputs import Outputs
from jax_splat._ffi.table import describe
from jax_splat._options import Options
from jax_splat._window import Window

# Enough work to fill a large GPU, and a small part of its memory.
_GROUP_BYTES = 2**30


@dataclasses.dataclass(frozen=True)
class Request:
    """`coefficients` is the number of spherical harmonics, or 0 for plain colours."""

    count: int
    channels: int
    height: int
    width: int
    options: Options
    outputs: Outputs
    window: Window | None = None
    coefficients: int = 0
    lens: str = "pinhole"
    distortions: int = 0  # Coefficients of the lens.
    has_shutter: bool = False
    wraps: bool = False
    parts: int = 0  # Matrices in the motion.
    picks: int = 0  # For each pixel.
    is_deferred: bool = False  # Memory then counts for more than speed.
    is_whitened: bool = False  # See kernels/stages/options.h.

    def operation(self, name: str) -> Operation:
        """`name` is that of a table in kernels/binding/tables.h."""
        check_instance("options", self.options, Options)
        asked = self.options.capacity
        attributes = self._attributes() | {"capacity": -1 if asked is None else min(asked, 2**62)}
        buffers, capacity = describe(name, tuple(attributes.items()), self.window is not None)
        # An exported function keeps the capacity that its buffers were sized for.
        attributes["capacity"] = np.int64(capacity)
        return Operation(name, tuple(attributes.items()), buffers)

    def _attributes(self) -> dict[str, object]:
        options, limit = self.options, float(np.finfo(np.float32).max)
        integers = {
            "count": static_int("the number of Gaussians", self.count, 0, MAX_COUNT),
            "channels": static_int(
                "the number of channels in colors", self.channels, 1, MAX_CHANNELS
            ),
            "height": static_int("height", self.height, 1, MAX_SIDE),
            "width": static_int("width", self.width, 1, MAX_SIDE),
            "coefficients": self.coefficients,
            "lens": native.cpu().lenses.index("distorted " * bool(self.distortions) + self.lens),
            "footprint": native.cpu().footprints.index(options.footprint),
            "distortions": self.distortions,
            "picks": self.picks,
            "parts": self.parts,
            "group_bytes": _group_bytes(),
            # A slice of the backward pass gets less, since the residuals are held beside it.
            "slice_bytes": _group_bytes() // (32 if self.is_deferred else 4),
        }
        if self.window is not None:
            check_instance("window", self.window, Window)
        drawn = self.window or self
        integers |= {"window_height": drawn.height, "window_width": drawn.width}
        floats = {name: getattr(options, name) for name in ("near", "far", "blur", "max_alpha")}
        return {
            **{name: np.int64(value) for name, value in integers.items()},
            **{name: np.float32(max(-limit, min(value, limit))) for name, value in floats.items()},
            **dict(self.outputs.attributes()),
            "whitened": self.is_whitened,
            "shutter": self.has_shutter,
            "wraps": self.wraps,
            "radial": options.radial or self.wraps,
            "antialias": options.antialias,
            "deterministic": options.deterministic,
        }


def _group_bytes() -> int:
    setting = os.environ.get("JAX_SPLAT_GROUP_BYTES") or str(_GROUP_BYTES)
    if not setting.isdecimal():
        raise ValueError(f"JAX_SPLAT_GROUP_BYTES is {setting!r}: set it to a number of bytes.")
    return min(int(setting), 2**62)
