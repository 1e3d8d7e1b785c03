"""`jax.shard_map` for trees with empty arrays, such as harmonics of degree 0.

On JAX 0.11, XLA can crash while it compiles a `shard_map` that takes or returns one.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh


def shard_map(
    run: Callable[..., Any],
    *,
    mesh: Mesh,
    in_specs: tuple[Any, ...],
    out_specs: Any,
    check_vma: bool = True,
) -> Callable[..., Any]:
    """An array with rows but no numbers crosses with one zero in each row instead."""

    def mapped(*arguments: Any) -> Any:
        filled, shapes = _filled(arguments)
        result_shapes = []

        def on_device(*parts: Any) -> Any:
            results, result_shapes[:] = _filled(run(*_emptied(parts, shapes)))
            return results

        keywords = {"in_specs": in_specs, "out_specs": out_specs, "check_vma": check_vma}
        return _emptied(jax.shard_map(on_device, mesh=mesh, **keywords)(*filled), result_shapes)

    return mapped


def _filled(tree: Any) -> tuple[Any, list[tuple[int, ...]]]:
    def fill(leaf: Any) -> Any:
        margins = [(0, int(side == 0)) for side in leaf.shape[1:]]
        return jnp.pad(leaf, [(0, 0), *margins]) if 0 in leaf.shape[1:] else leaf

    return jax.tree.map(fill, tree), [leaf.shape for leaf in jax.tree.leaves(tree)]


def _emptied(tree: Any, shapes: list[tuple[int, ...]]) -> Any:
    def empty(leaf: Any, shape: tuple[int, ...]) -> Any:
        kept = (slice(None if side else 0) for side in shape[1:])
        return leaf[:, *kept] if 0 in shape[1:] else leaf

    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten(map(empty, leaves, shapes))
