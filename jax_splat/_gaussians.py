"""A scene: 3D Gaussians and their colours."""

import warnings
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Float

from jax_splat._base.checks import as_leaf, check_trailing_shape
from jax_splat._base.concrete import as_array, is_concrete
from jax_splat._base.constants import rest_size
from jax_splat._base.indexing import batch_member, take_rows
from jax_splat._ffi.rounding import saturated

# Rows of `Harmonics.rest` at degree 0, 1, 2 and 3.
REST_SIZES = tuple(rest_size(degree) for degree in range(4))

# Stands for 0 under a logarithm. Its square is still a normal float32.
_TINY = 1e-12
# Rounding leaves an activated value no further out of its range than this.
_SLACK = 0.01


def check_rest_size(name: str, rest: Array) -> None:
    if rest.shape[-2] not in REST_SIZES:
        raise ValueError(
            f"{name} has shape {list(rest.shape)}: pass [N, K-1, 3] with K-1 = 0, 3, 8 or 15 "
            "(degree 0 to 3). The first coefficient belongs in `base`."
        )


class Harmonics(eqx.Module):
    """View-dependent RGB as spherical harmonics, in the basis of 3DGS PLY files.

    The colour is `max(0, 0.5 + Σ Y_k(direction) · coefficient_k)`. `base` is coefficient 0 and
    `rest` holds the other 0, 3, 8 or 15, so that each can have its own learning rate.
    """

    base: Float[Array, "*batch N 3"]
    rest: Float[Array, "*batch N K-1 3"]

    def __init__(
        self, base: Float[ArrayLike, "*batch N 3"], rest: Float[ArrayLike, "*batch N K-1 3"]
    ) -> None:
        self.base = as_leaf(base)
        self.rest = as_leaf(rest)
        check_trailing_shape("base", self.base, ("N", 3))
        check_trailing_shape("rest", self.rest, (_row_count(self.base), "K-1", 3))
        if isinstance(self.rest, jax.Array):
            check_rest_size("rest", self.rest)

    @property
    def degree(self) -> int:
        """The highest degree of the spherical harmonics, from 0 to 3."""
        return REST_SIZES.index(self.rest.shape[-2])


class Gaussians(eqx.Module):
    """A scene of N 3D Gaussians, in the unconstrained form that an optimiser updates.

    Attributes:
        means: The centres, in the world.
        log_scales: Logarithms of the standard deviations along each Gaussian's own axes.
        quats: Rotations, as `wxyz` quaternions of any norm.
        opacity_logits: The opacities are their sigmoids.
        colors: An array of 1 to 512 channels, which are blended as they are, or `Harmonics`.
    """

    means: Float[Array, "*batch N 3"]
    log_scales: Float[Array, "*batch N 3"]
    quats: Float[Array, "*batch N 4"]
    opacity_logits: Float[Array, "*batch N"]
    colors: Float[Array, "*batch N C"] | Harmonics

    def __init__(
        self,
        means: Float[ArrayLike, "*batch N 3"],
        log_scales: Float[ArrayLike, "*batch N 3"],
        quats: Float[ArrayLike, "*batch N 4"],
        opacity_logits: Float[ArrayLike, "*batch N"],
        colors: Float[ArrayLike, "*batch N C"] | Harmonics,
    ) -> None:
        self.means = as_leaf(means)
        self.log_scales = as_leaf(log_scales)
        self.quats = as_leaf(quats)
        self.opacity_logits = as_leaf(opacity_logits)
        self.colors = as_leaf(colors)
        count = _row_count(self.means)
        check_trailing_shape("means", self.means, ("N", 3))
        check_trailing_shape("log_scales", self.log_scales, (count, 3))
        check_trailing_shape("quats", self.quats, (count, 4))
        check_trailing_shape("opacity_logits", self.opacity_logits, (count,))
        if isinstance(self.colors, Harmonics):
            check_trailing_shape("colors.base", self.colors.base, (count, 3))
        else:
            check_trailing_shape("colors", self.colors, (count, "C"))

    @classmethod
    def from_activated(
        cls,
        means: Float[ArrayLike, "*batch N 3"],
        scales: Float[ArrayLike, "*batch N 3"],
        quats: Float[ArrayLike, "*batch N 4"],
        opacities: Float[ArrayLike, "*batch N"],
        colors: Float[ArrayLike, "*batch N C"] | Harmonics,
    ) -> "Gaussians":
        """Makes a scene from standard deviations, and opacities in [0, 1].

        A scale of 0 and an opacity of 0 or 1 are moved just inside their range, so that values
        and gradients stay finite. `log_scales` and `opacity_logits` come out as float32.
        Values that look like logarithms or logits get a warning, unless they are traced.
        """
        _warn_outside("scales", scales, np.inf, "logarithms")
        _warn_outside("opacities", opacities, 1, "logits")
        scales = _nudged(scales, _TINY, jnp.inf)
        opacities = _nudged(opacities, _TINY, 1 - 2**-23)
        count = _row_count(as_leaf(means))
        check_trailing_shape("scales", scales, (count, 3))
        check_trailing_shape("opacities", opacities, (count,))
        logits = jnp.log(opacities) - jnp.log1p(-opacities)
        return cls(means, jnp.log(scales), quats, logits, colors)

    @property
    def count(self) -> int:
        """The number of Gaussians, N."""
        return self.means.shape[-2]

    @property
    def scales(self) -> Float[Array, "*batch N 3"]:
        """Standard deviations along each Gaussian's own axes."""
        return jnp.exp(self.log_scales)

    @property
    def opacities(self) -> Float[Array, "*batch N"]:
        """The opacities, from 0 to 1."""
        return jax.nn.sigmoid(self.opacity_logits)

    def __getitem__(self, index: Any) -> "Gaussians":
        """`scene[rows]` takes rows as `select` does, and one number gives a scene of one row.

        On a batch of scenes it indexes the batch, so `scenes[i]` is one scene.
        """
        rows = self.means.shape[:-1]
        if any(leaf.shape[: len(rows)] != rows for leaf in jax.tree.leaves(self)):
            raise ValueError("the scene's fields have different batch axes: index each field.")
        if batch := rows[:-1]:
            return jax.tree.map(lambda x: batch_member(x, batch, x.ndim - len(batch), index), self)
        if isinstance(index, tuple):
            raise TypeError("a scene has one axis, its rows: pass a mask, a slice or a list.")
        is_one = not isinstance(index, slice) and np.ndim(index) == 0
        return take_rows(self, as_array(index)[None] if is_one else index, self.count)

    # Or Python would go through a scene's rows one at a time, wherever it expects a list.
    __iter__ = None

    def scaled(self, factor: Float[ArrayLike, ""]) -> "Gaussians":
        """Resizes each Gaussian about its own mean, as 3DGS's scale modifier does."""
        if np.ndim(factor) != 0:
            raise ValueError(
                f"factor has shape {list(np.shape(factor))}: pass one number, and use jax.vmap "
                "for several."
            )
        if not isinstance(factor, Tracer) and not 0 <= np.asarray(factor).item() < np.inf:
            raise ValueError(f"factor is {factor}: pass a finite number of 0 or more.")
        log_scales = self.log_scales + jnp.log(_nudged(factor, _TINY, jnp.inf))
        return eqx.tree_at(lambda s: s.log_scales, self, log_scales.astype(self.log_scales.dtype))


def _row_count(rows: object) -> int | str:
    return rows.shape[-2] if isinstance(rows, jax.Array) and rows.ndim >= 2 else "N"


def _warn_outside(name: str, values: ArrayLike, high: float, raw: str) -> None:
    if not is_concrete(values):
        return
    # On the device that has them, and at once even while a function is being traced.
    with jax.ensure_compile_time_eval():
        array = values if isinstance(values, jax.Array) else np.asarray(values)
        outside = int(((array < -_SLACK) | (array > high + _SLACK)).sum())
    if outside:
        warnings.warn(
            f"{name} has {outside:,} value(s) {'below 0' if high > 1 else 'outside [0, 1]'}, which "
            f"are clipped: if they are {raw}, pass them to Gaussians itself.",
            stacklevel=3,
        )


def _nudged(values: ArrayLike, low: float, high: float) -> Array:
    """Clips in float32, with the gradient of the identity."""
    array = jnp.asarray(values)
    wide = _widened_float16(array) if array.dtype == jnp.float16 else array.astype(jnp.float32)
    fixed = jax.lax.stop_gradient(wide)
    return jnp.clip(fixed, low, high) + (wide - fixed)


@jax.custom_vjp
def _widened_float16(values: Array) -> Array:
    return values.astype(jnp.float32)


def _saturated(_: None, gradient: Array) -> tuple[Array]:
    """A normal turns as fast as 1/scale, which near 0 is more than float16 holds."""
    return (saturated(gradient, jnp.float16),)


_widened_float16.defvjp(lambda values: (values.astype(jnp.float32), None), _saturated)
