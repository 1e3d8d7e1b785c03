"""Places a scene's rows on the devices of a mesh."""

from collections.abc import Hashable
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jax_splat._base.concrete import is_concrete
from jax_splat._ffi.operands import scene_operands
from jax_splat._gaussians import Gaussians
from jax_splat._stack import pad_rows

_Tree = TypeVar("_Tree")


def shard(gaussians: Gaussians, mesh: Mesh) -> Gaussians:
    """Gives each device of a one-axis mesh an equal run of rows, for `render_sharded`.

    Invisible rows are added at the end, up to a multiple of the number of devices. Under
    `jax.distributed`, every process passes the same scene.
    """
    rows = PartitionSpec(only_axis(mesh))
    scene_operands(gaussians)
    count = padded_count(gaussians.count, mesh)
    if not is_concrete(gaussians) or any(map(_spans_processes, jax.tree.leaves(gaussians))):
        return placed(pad_rows(gaussians, count), mesh, rows)

    # By way of the host, so that no device needs room for more than its own rows.
    def place(leaf: np.ndarray, padding: np.ndarray) -> Array:
        def part(index: tuple[slice, ...] | None) -> np.ndarray:
            assert index is not None
            start, stop, _ = index[0].indices(count)
            own = leaf[start:stop]
            return np.concatenate([own, padding[: stop - start - len(own)]])

        shape = count, *leaf.shape[1:]
        return jax.make_array_from_callback(shape, NamedSharding(mesh, rows), part)

    on_host = jax.device_get(gaussians)
    with jax.ensure_compile_time_eval():
        paddings = pad_rows(jax.tree.map(lambda leaf: leaf[:0], on_host), count - gaussians.count)
        return jax.tree.map(place, on_host, jax.device_get(paddings))


def _spans_processes(leaf: Array | np.ndarray) -> bool:
    return isinstance(leaf, jax.Array) and not leaf.is_fully_addressable


def only_axis(mesh: Mesh) -> Hashable:
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh is a {type(mesh).__name__}: pass a jax.sharding.Mesh, such as "
            'jax.make_mesh((jax.device_count(),), ("devices",)).'
        )
    if len(mesh.axis_names) != 1:
        raise ValueError(f"mesh has the axes {list(mesh.axis_names)}: pass a mesh with one axis.")
    return mesh.axis_names[0]


def padded_count(count: int, mesh: Mesh) -> int:
    return count + -count % mesh.size


def placed(tree: _Tree, mesh: Mesh, spec: PartitionSpec) -> _Tree:
    place = jax.reshard if mesh.explicit_axes else jax.lax.with_sharding_constraint
    return place(tree, NamedSharding(mesh, spec))
