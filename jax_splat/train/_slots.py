"""A scene with a fixed number of rows, each a slot that a Gaussian uses or leaves invisible."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jax_splat import Gaussians, Harmonics
from jax_splat._base.constants import FAINTEST_LOGIT, UNUSED_LOGIT
from jax_splat.train._model import Model, PerGaussian

_Rows = TypeVar("_Rows")


def channels_of(scene: Gaussians) -> int:
    return 3 if isinstance(scene.colors, Harmonics) else scene.colors.shape[-1]


def is_used(scene: Gaussians) -> Bool[Array, " N"]:
    return scene.opacity_logits > UNUSED_LOGIT


def is_visible(scene: Gaussians) -> Bool[Array, " N"]:
    return scene.opacity_logits > FAINTEST_LOGIT


def changed(scene: Gaussians, **fields: Any) -> Gaussians:
    return eqx.tree_at(
        lambda s: [getattr(s, name) for name in fields], scene, list(fields.values())
    )


def freed(scene: Gaussians, rows: Bool[Array, " N"]) -> Gaussians:
    """A free slot holds a valid Gaussian, so that it is culled and not counted as invalid."""
    return changed(
        scene,
        opacity_logits=jnp.where(rows, UNUSED_LOGIT, scene.opacity_logits),
        quats=where_rows(rows, jnp.array([1, 0, 0, 0], scene.quats.dtype), scene.quats),
    )


def where_rows(rows: Bool[Array, "*N"], chosen: Array, other: Array) -> Array:
    return jnp.where(jnp.expand_dims(rows, range(rows.ndim, other.ndim)), chosen, other)


def accepted(rows: Bool[Array, "*N"], new: Array, old: Array) -> Array:
    """The new numbers of `rows`, where they are finite."""
    if new is old:
        return old
    return where_rows(rows, jnp.where(jnp.isfinite(new), new.astype(old.dtype), old), old)


def take_rows(rows: _Rows, sources: Int[Array, " N"]) -> _Rows:
    return jax.tree.map(lambda leaf: leaf.at[sources].get(mode="promise_in_bounds"), rows)


def rank_among(rows: Bool[Array, " N"]) -> Int[Array, " N"]:
    """How many of `rows` come before each row."""
    return jnp.cumsum(rows, dtype=jnp.int32) - rows


def sources_of_copies(
    scene: Gaussians, is_candidate: Bool[Array, " N"], claims: Float[Array, " N"], count: Array
) -> tuple[Int[Array, " N"], Bool[Array, " N"], Bool[Array, " N"]]:
    """Copies the `count` candidates with the highest claims into the first free slots.

    Gives each row's source, whether it is a copy, and whether it is a copy or has one.
    """
    highest_first = jnp.argsort(jnp.where(is_candidate, -claims, jnp.inf))
    is_free = ~is_used(scene)
    rank = rank_among(is_free)
    is_new = is_free & (rank < count)
    sources = jnp.where(is_new, highest_first[rank], jnp.arange(scene.count))
    return sources, is_new, (jnp.zeros(scene.count, jnp.int32).at[sources].add(1) > 1)[sources]


def mean_of_used(scene: Gaussians, each: Float[Array, " N"]) -> Float[Array, ""]:
    used = is_used(scene)
    return jnp.sum(jnp.where(used, each, 0)) / jnp.maximum(jnp.sum(used), 1)


def every_field(scene: Gaussians, rows: Bool[Array, " N"]) -> Gaussians:
    return jax.tree.map(lambda _: rows, scene)


def map_rows(
    on_rows: Callable[..., Any], on_others: Callable[..., Any], fields: Gaussians, *trees: Any
) -> Any:
    """Maps over parameters or optimiser states, in which each `Gaussians` has a row to a slot.

    Calls `on_rows(field, *leaves)` for the leaves with such rows, where `field` is the matching
    leaf of `fields`, and `on_others(*leaves)` for the rest. In a model only each `PerGaussian` has
    such rows, and its field is that of the means.
    """

    def on_field(field: Any, *subtrees: Any) -> Any:
        def on_leaf(*leaves: Any) -> Any:
            has_rows = leaves[0].shape[:1] == field.shape[:1]
            return on_rows(field, *leaves) if has_rows else on_others(*leaves)

        return jax.tree.map(on_leaf, *subtrees)

    def in_model(*nodes: Any) -> Any:
        has_rows = isinstance(nodes[0], PerGaussian)
        return on_field(fields.means, *nodes) if has_rows else on_others(*nodes)

    def on_node(*nodes: Any) -> Any:
        if isinstance(nodes[0], Model):
            return jax.tree.map(in_model, *nodes, is_leaf=lambda n: isinstance(n, PerGaussian))
        is_scene = isinstance(nodes[0], Gaussians)
        return jax.tree.map(on_field, fields, *nodes) if is_scene else on_others(*nodes)

    return jax.tree.map(on_node, *trees, is_leaf=lambda node: isinstance(node, Gaussians | Model))


def in_world_axes(scene: Gaussians, vectors: Float[Array, "N 3"]) -> Float[Array, "N 3"]:
    """Turns each vector from its Gaussian's own axes into the world's."""
    real, imaginary = scene.quats[:, :1], scene.quats[:, 1:]
    squared_norm = jnp.maximum(jnp.sum(scene.quats**2, axis=1, keepdims=True), 1e-30)
    across = _cross(imaginary, vectors) * (2 / squared_norm)
    return vectors + real * across + _cross(imaginary, across)


def _cross(a: Float[Array, "N 3"], b: Float[Array, "N 3"]) -> Float[Array, "N 3"]:
    """`jnp.cross` joins three columns, which on a GPU takes a kernel of its own."""

    def turned(rows: Array, by: int) -> Array:
        column, (x, y, z) = (jnp.arange(3) + by) % 3, jnp.split(rows, 3, axis=1)
        return jnp.where(column == 0, x, jnp.where(column == 1, y, z))

    return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)
