"""Runs a strategy's refinement on each device, and keeps the devices evenly filled."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Int

from jax_splat import Gaussians
from jax_splat.train._densify.morton import morton_order
from jax_splat.train._densify.strategy import Moment
from jax_splat.train._model import PerGaussian, map_per_gaussian, nodes_of
from jax_splat.train._recipe import Recipe
from jax_splat.train._shard_map import shard_map
from jax_splat.train._slots import every_field, is_used, map_rows, take_rows, where_rows
from jax_splat.train._state import State, specs_of
from jax_splat.train._update import first_model_optimizer_state, first_optimizer_state


class _Carrying(Gaussians):
    """A scene with a model's rows as further leaves, so that a strategy moves them with its own."""

    carried: tuple[Array, ...]

    def __init__(self, *fields: Any, carried: tuple[Array, ...], **named: Any) -> None:
        super().__init__(*fields, **named)
        self.carried = carried


def refined(state: State, recipe: Recipe, moment: Moment) -> State:
    room = jnp.maximum(recipe.max_gaussians - jnp.sum(is_used(state.scene), dtype=jnp.int32), 0)
    if (mesh := state.mesh) is None:
        return _refine_rows(state, recipe, room, moment)

    def on_device(shard: State, room: Int[Array, ""], key: Array) -> State:
        device = jax.lax.axis_index(mesh.axis_names[0])
        share = room // mesh.size + (device < room % mesh.size)
        own = moment._replace(step=shard.step, key=jax.random.fold_in(key, device))
        return _deal(_refine_rows(shard, recipe, share, own), mesh)

    return _on_each_device(on_device, state, mesh, room, moment.key)


def balanced(state: State) -> State:
    """The same Gaussians and optimiser state, spread evenly over the devices."""
    mesh = state.mesh
    return state if mesh is None else _on_each_device(lambda s: _deal(s, mesh), state, mesh)


def _on_each_device(run: Callable[..., State], state: State, mesh: Mesh, *shared: Array) -> State:
    specs = specs_of(state, mesh)
    in_specs = (specs, *(jax.sharding.PartitionSpec() for _ in shared))
    return shard_map(run, mesh=mesh, in_specs=in_specs, out_specs=specs, check_vma=False)(
        state, *shared
    )


def _refine_rows(state: State, recipe: Recipe, room: Int[Array, ""], moment: Moment) -> State:
    room = jnp.minimum(room, jnp.sum(~is_used(state.scene), dtype=jnp.int32))
    scene, arrays = state.scene, state.parameters.model_arrays
    if carried := tuple(node.value for node in nodes_of(PerGaussian, arrays)):
        fields = {field.name: getattr(scene, field.name) for field in dataclasses.fields(Gaussians)}
        scene = _Carrying(**fields, carried=carried)
    result = recipe.strategy.refine(scene, state.statistics, room, moment)
    _check_refined(result, scene, recipe)
    # With 64-bit types on, a strategy may widen it.
    scene, renewed = (
        jax.tree.map(lambda new, old: new.astype(old.dtype), result[0], scene),
        result[1],
    )
    if isinstance(scene, _Carrying):
        moved = iter(scene.carried)
        arrays = map_per_gaussian(lambda _: next(moved), arrays)
        own = jax.tree.structure(state.scene)
        scene, renewed = (
            own.unflatten(jax.tree.leaves(t)[: own.num_leaves]) for t in (scene, renewed)
        )
    parameters = dataclasses.replace(state.parameters, scene=scene, model_arrays=arrays)
    optimizer_state, model_optimizer_state = map_rows(
        where_rows,
        lambda _, old: old,
        renewed,
        (
            first_optimizer_state(parameters, recipe),
            first_model_optimizer_state(parameters, recipe),
        ),
        (state.optimizer_state, state.model_optimizer_state),
    )
    state = dataclasses.replace(
        state,
        parameters=parameters,
        optimizer_state=optimizer_state,
        model_optimizer_state=model_optimizer_state,
        statistics=jnp.zeros_like(state.statistics),
    )
    if not recipe.strategy.sorts_slots:
        return state
    order = morton_order(state.scene, moment.extent)
    return map_rows(lambda _, rows: take_rows(rows, order), lambda other: other, state.scene, state)


def _check_refined(result: object, scene: Gaussians, recipe: Recipe) -> None:
    def shapes(tree: object) -> object:
        return jax.tree.structure(tree), [jnp.shape(leaf) for leaf in jax.tree.leaves(tree)]

    if shapes(result) != shapes((scene, every_field(scene, is_used(scene)))):
        raise TypeError(
            f"{type(recipe.strategy).__name__}.refine gave other shapes: return the scene with all "
            "its slots, changed with jax.tree.map or dataclasses.replace, and "
            "jax.tree.map(lambda _: renewed, scene) for a bool [N] `renewed`."
        )


def _deal(shard: State, mesh: Mesh) -> State:
    """Deals the used rows out like cards, each device going on from where the last one stopped."""
    if mesh.size == 1:
        return shard
    axis, used = mesh.axis_names[0], is_used(shard.scene)
    counts = jax.lax.all_gather(jnp.sum(used, dtype=jnp.int32), axis)
    dealt_before = jnp.sum(jnp.where(jnp.arange(mesh.size) < jax.lax.axis_index(axis), counts, 0))
    used_first = jnp.argsort(~used, stable=True).reshape(-1, mesh.size)
    hands = jnp.roll(used_first, dealt_before, axis=1).T.reshape(-1)

    def exchange(rows: Array) -> Array:
        return jax.lax.all_to_all(rows[hands], axis, 0, 0, tiled=True) if rows.size else rows

    dealt = map_rows(lambda _, rows: exchange(rows), lambda other: other, shard.scene, shard)
    return dataclasses.replace(dealt, statistics=exchange(shard.statistics))
