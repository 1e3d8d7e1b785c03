"""The outputs beyond image and alpha: how each is asked for, and finished from the kernels' sums.

Each has the same name as a keyword, a field of `Rendering`, and an attribute of the kernels. So has
its buffer, but the variance is a second channel of the depth's.
"""

import dataclasses
from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jax_splat._base.checks import static_bool
from jax_splat._ffi import native
from jax_splat._ffi.table import Attributes

Pictures = dict[str, Float[Array, "H W *channels"]]
_MEANS = ("center", "surface")


@dataclasses.dataclass(frozen=True)
class Outputs:
    """All but `depth` are flags."""

    depth: str | None = None
    normal: bool = False
    depth_variance: bool = False

    def __post_init__(self) -> None:
        depths = native.cpu().depths
        if not isinstance(self.depth, str | None) or self.depth not in depths:
            raise ValueError(
                f"depth is {self.depth!r}: pass one of {', '.join(map(repr, depths))}."
            )
        for name, flag in self._flags():
            static_bool(name, flag)
        if self.depth_variance and self.depth not in _MEANS:
            raise ValueError(
                f"depth is {self.depth!r}, but depth_variance is about a mean depth: pass "
                'depth="surface" or "center" with it.'
            )

    def finished(self, sums: Pictures) -> Pictures:
        """The sums are zero where nothing is drawn."""
        pictures = dict(sums)
        if self.depth_variance:
            pictures["depth"], pictures["depth_variance"] = jnp.unstack(sums["depth"], axis=-1)
        if self.depth in _MEANS:
            for name in ("depth", "depth_variance")[: 1 + self.depth_variance]:
                pictures[name] /= jnp.where(sums["alpha"] > 0, sums["alpha"], 1)
        if self.normal:
            pictures["normal"] = _unit(sums["normal"])
        return pictures

    def only(self, names: Collection[str]) -> "Outputs":
        kept = {*names, "depth"} if "depth_variance" in names else names
        return Outputs(**{name: value for name, value in vars(self).items() if name in kept})

    def attributes(self) -> Attributes:
        return ("depth", np.int64(native.cpu().depths.index(self.depth))), *self._flags()

    def _flags(self) -> list[tuple[str, bool]]:
        return [(name, flag) for name, flag in vars(self).items() if name != "depth"]


PICTURES = ("image", "alpha", *(field.name for field in dataclasses.fields(Outputs)))


def _unit(vectors: Float[Array, "H W 3"]) -> Float[Array, "H W 3"]:
    # Spelled out, and kept from fusing into multiply-adds, so that no bit depends on the shape.
    x, y, z = jnp.split(jnp.maximum(vectors * vectors, 0), 3, axis=-1)
    squared = x + y + z
    return vectors * jax.lax.rsqrt(jnp.where(squared > 1e-24, squared, 1))
