"""The collectives of `render_sharded`, each with all of its arrays packed into one."""

import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_Tree = TypeVar("_Tree")

# Equal to kPatchSide in kernels/math/cells.h. Windows that start on a cell's edge have the whole
# picture's cells, so their `wanted_capacity` adds up to the whole picture's.
_CELL_SIDE = 32


@dataclasses.dataclass(frozen=True)
class Layout:
    """Who draws what. A slot is a view, a window of one, or padding; devices get equal runs."""

    axis: Hashable
    devices: int
    views: int

    @property
    def windows(self) -> int:
        """For each view."""
        return max(self.devices // max(self.views, 1), 1)

    @property
    def slots_per_device(self) -> int:
        return -(-self.views // self.devices)

    @property
    def is_even(self) -> bool:
        return self.views % self.devices == 0

    def window_height(self, height: int) -> int:
        return _CELL_SIDE * -(-height // (_CELL_SIDE * self.windows))

    def to_slots(self, views: Float[Array, "V *rest"]) -> Float[Array, "slots *rest"]:
        windows = jnp.repeat(views, self.windows, axis=0)
        spare = self.devices * self.slots_per_device - len(windows)
        return jnp.pad(windows, [(0, spare)] + [(0, 0)] * (views.ndim - 1))

    def by_view(self, slots: Float[Array, "slots *rest"]) -> Float[Array, "V windows *rest"]:
        used = slots[: self.views * self.windows]
        return used.reshape(self.views, self.windows, *slots.shape[1:])

    def own(self, views: Float[Array, "V *rest"]) -> Float[Array, "own *rest"]:
        """This device's slots, of an array that every device holds."""
        first = jax.lax.axis_index(self.axis) * self.slots_per_device
        return jax.lax.dynamic_slice_in_dim(self.to_slots(views), first, self.slots_per_device)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def exchange(layout: Layout, both_ways: Any, outward: Any, homeward: Any) -> tuple[Any, Any, Any]:
    """Turns float32 [V, own rows, ...] into [own slots, all rows, ...], with rows in order.

    `outward` has no gradient. `homeward` has nothing else: it arrives as zeros.
    """
    sent = layout.to_slots(_packed((both_ways, outward)))
    received = jax.lax.all_to_all(sent, layout.axis, 0, 1, tiled=True)
    blank = jax.tree.map(
        lambda leaf: jnp.zeros_like(received, shape=received.shape[:2] + leaf.shape[2:]), homeward
    )
    return *_unpacked(received, (both_ways, outward)), blank


def _exchange_forward(layout: Layout, *trees: Any) -> tuple[Any, None]:
    return exchange(layout, *trees), None


def _exchange_backward(layout: Layout, _: None, cotangents: Any) -> tuple[Any, None, Any]:
    returned = cotangents[0], cotangents[2]
    received = jax.lax.all_to_all(_packed(returned), layout.axis, 1, 0, tiled=True)
    both_ways, homeward = _unpacked(layout.by_view(received).sum(axis=1), returned)
    return both_ways, None, homeward


exchange.defvjp(_exchange_forward, _exchange_backward)


def gather_views(layout: Layout, tree: _Tree) -> _Tree:
    """Turns [own slots, ...] into [V, windows, ...] on every device."""
    # Leaf by leaf, so that a picture which nothing reads is neither sent nor differentiated.
    gather = functools.partial(
        jax.lax.all_gather, axis_name=layout.axis, tiled=True, to="invarying"
    )
    return jax.tree.map(lambda leaf: layout.by_view(gather(leaf)), tree)


def _packed(tree: Any) -> Float[Array, "slots rows numbers"]:
    leaves = jax.tree.leaves(tree)
    return jnp.concatenate([x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for x in leaves], 2)


def _unpacked(packed: Float[Array, "slots rows numbers"], like: _Tree) -> _Tree:
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([math.prod(leaf.shape[2:]) for leaf in leaves])
    parts = zip(jnp.split(packed, ends[:-1], axis=2), leaves, strict=True)
    return structure.unflatten(part.reshape(*part.shape[:2], *x.shape[2:]) for part, x in parts)
