"""The collectives of `render_sharded`: one all-to-all for each pass, and a gather of pictures."""

import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jax_splat._probe import Probe

_Tree = TypeVar("_Tree")
_Fields = dict[str, Float[Array, "views rows *numbers"]]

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
        return self.devices // self.views if 0 < self.views < self.devices else 1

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


def exchange(
    layout: Layout, fields: _Fields, fixed: _Fields, probe: Probe | None
) -> tuple[_Fields, _Fields, Probe | None]:
    """Turns float32 [V, own rows, ...] into [own slots, all rows, ...], with rows in order.

    `fixed` has no gradient, so it is only sent out. A probe has nothing else, so it is only sent
    back.
    """
    return _exchange(layout, fields, fixed, probe)


def _send(layout: Layout, fields: _Fields, fixed: _Fields, probe: Probe | None) -> Any:
    sent = layout.to_slots(_packed((fields, fixed)))
    received = jax.lax.all_to_all(sent, layout.axis, 0, 1, tiled=True)
    blank = jax.tree.map(
        lambda leaf: jnp.zeros_like(received, shape=received.shape[:2] + leaf.shape[2:]), probe
    )
    fields, fixed = _unpacked(received, (fields, fixed))
    return fields, fixed, blank


def _send_forward(layout: Layout, *trees: Any) -> tuple[Any, None]:
    return _send(layout, *trees), None


def _send_back(layout: Layout, _: None, cotangents: Any) -> tuple[_Fields, None, Any]:
    fields, _, probe = cotangents
    # Splats with means have the gradient of the probe's already.
    if probe is not None and fields["means"] is not None:
        probe = dataclasses.replace(probe, means=None)
    sent = fields, probe
    received = jax.lax.all_to_all(_packed(sent), layout.axis, 1, 0, tiled=True)
    by_window, statistics = jax.tree.map(layout.by_view, _unpacked(received, sent))
    fields = jax.tree.map(lambda leaf: leaf.sum(axis=1), by_window)
    if probe is not None:
        means = fields["means"] if probe.means is None else statistics.means.sum(axis=1)
        # A window gives a Gaussian's whole radius, or 0 if it sent it no gradient.
        probe = Probe(means, statistics.absolute_means.sum(axis=1), statistics.radii.max(axis=1))
    return fields, None, probe


_exchange: Any = jax.custom_vjp(_send, nondiff_argnums=(0,))
_exchange.defvjp(_send_forward, _send_back)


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
