"""Batch axes that are sharded over an Explicit mesh, where an array's type holds its sharding."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

Shape = tuple[int, ...]
Results = tuple[tuple[Shape, Any], ...]


def ways(entry: Any, sharding: NamedSharding) -> int:
    """Into how many parts one entry of a PartitionSpec cuts its axis."""
    return math.prod(sharding.mesh.shape[axis] for axis in _mesh_axes(entry))


def resharded(array: Array, sharding: NamedSharding) -> Array:
    """The sharding of an array that is on no mesh counts as replicated."""
    current = jax.typeof(array).sharding
    if current.spec == sharding.spec or not (any(current.spec) or any(sharding.spec)):
        return array
    return jax.reshard(
        array, current.update(spec=sharding.spec) if sharding.mesh.empty else sharding
    )


def unsharded(operand: Array) -> Array:
    """Refuses an operand of one view that is split over devices, rather than gathering it."""
    sharding = jax.typeof(operand).sharding
    if any(ways(entry, sharding) > 1 for entry in sharding.spec):
        raise ValueError(
            f"An input of shape {list(operand.shape)} is sharded as {sharding.spec}, but only the "
            "axes that jax.vmap maps may be: use jax_splat.render_sharded for a scene that is "
            "sharded by row, or give every device a copy with jax.reshard."
        )
    return resharded(operand, sharding.update(spec=PartitionSpec()))


def batch_sharding(avals: Sequence[Any], batch_rank: int) -> NamedSharding:
    """How the operands' batch axes are sharded, taken together."""
    shardings = [aval.sharding for aval in avals]
    entries = [
        next((s.spec[axis] for s in shardings if s.spec[axis]), None) for axis in range(batch_rank)
    ]
    on_mesh = next((s for s in shardings if not s.mesh.empty), shardings[0])
    return on_mesh.update(spec=PartitionSpec(*entries))


def on_mesh_of(tree: Any) -> AbstractContextManager:
    """Makes new arrays on the mesh of these, as `jax.set_mesh` would have."""
    mesh = batch_sharding([jax.typeof(leaf) for leaf in jax.tree.leaves(tree)], 0).mesh
    is_needed = mesh.explicit_axes and jax.sharding.get_abstract_mesh().empty
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh) if is_needed else nullcontext()


def sharding_of(shape: Shape, batch: NamedSharding) -> NamedSharding:
    """A buffer is sharded as the batch is, except along the axes where it is shared."""
    pairs = zip(shape, batch.spec, strict=False)
    entries = (entry if size >= ways(entry, batch) else None for size, entry in pairs)
    return batch.update(spec=PartitionSpec(*entries))


def on_own_views(
    run: Callable[[Sequence[Array], Results], Sequence[Array]],
    operands: Sequence[Array],
    results: Results,
    batch: NamedSharding,
) -> Sequence[Array]:
    """Runs a kernel on each device's share of the batch, and sums shared results over devices.

    Those come back as float32, so that a gradient in half precision is rounded once.
    """
    inward = [sharding_of(operand.shape, batch) for operand in operands]
    outward = [sharding_of(shape, batch) for shape, _ in results]
    summed = [
        tuple(
            axis
            for entry, kept in zip(batch.spec, sharding.spec, strict=True)
            for axis in _mesh_axes(entry)
            if kept is None
        )
        for sharding in outward
    ]
    shares = tuple(
        (_share_of(shape, sharding), jnp.float32 if axes else dtype)
        for (shape, dtype), sharding, axes in zip(results, outward, summed, strict=True)
    )

    def run_share(*own: Array) -> list[Array]:
        parts = zip(run(own, shares), summed, strict=True)
        return [jax.lax.psum(part, axes) for part, axes in parts]

    with jax.sharding.use_abstract_mesh(batch.mesh.abstract_mesh):
        return jax.shard_map(
            run_share,
            in_specs=tuple(sharding.spec for sharding in inward),
            out_specs=[sharding.spec for sharding in outward],
            axis_names=set(batch.mesh.axis_names) - set(batch.mesh.manual_axes),
        )(*map(resharded, operands, inward))


def _mesh_axes(entry: Any) -> tuple[Hashable, ...]:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def _share_of(shape: Shape, sharding: NamedSharding) -> Shape:
    """`sharding.shard_shape`, which fails inside `shard_map`."""
    parts = [ways(entry, sharding) for entry in sharding.spec]
    return *(size // n for size, n in zip(shape, parts, strict=False)), *shape[len(parts) :]
