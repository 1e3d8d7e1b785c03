"""Indexes modules as arrays are indexed, with errors where JAX would clamp."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Integer

from jax_splat._base.concrete import as_array, is_concrete

_Tree = TypeVar("_Tree")


def batch_member(leaf: Array, batch: tuple[int, ...], own_axes: int, index: Any) -> Array:
    """Indexes the batch axes alone, to which the leaf is broadcast."""
    numbers = np.arange(math.prod(batch)).reshape(batch)
    chosen = (numbers if is_concrete(index) else jnp.asarray(numbers))[index]
    own = leaf.shape[leaf.ndim - own_axes :]
    return jnp.broadcast_to(leaf, batch + own).reshape(numbers.size, *own)[chosen]


def take_rows(tree: _Tree, rows: Any, count: int) -> _Tree:
    """Those that a mask, a slice or indices name, of leaves with `count` rows."""
    if isinstance(rows, slice):
        return jax.tree.map(lambda leaf: leaf[rows], tree)
    indices = _indices(rows, count)
    return jax.tree.map(lambda leaf: jnp.take(leaf, indices, axis=0, mode="fill"), tree)


def _indices(rows: ArrayLike | Sequence[int], count: int) -> Integer[Array | np.ndarray, " M"]:
    array = as_array(rows)
    is_traced = not is_concrete(array)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise ValueError(
            f"rows is {array.dtype} of shape {list(array.shape)}: pass a mask of shape [{count}], "
            "a slice or a list of integer indices."
        )
    if array.dtype == bool:
        if is_traced:
            raise ValueError(
                "rows is a traced mask, but it fixes a shape: pass a fixed number of indices, "
                "or hide rows by setting their opacity_logits to -30."
            )
        if len(array) != count:
            raise ValueError(f"rows is a mask of shape [{len(array)}]: pass shape [{count}].")
        return np.flatnonzero(array)
    if is_traced:
        return array
    if len(outside := array[(array < -count) | (array >= count)]):
        raise ValueError(f"rows holds {outside[0]}: pass indices below the count, {count:,}.")
    return array.astype(np.int32)
