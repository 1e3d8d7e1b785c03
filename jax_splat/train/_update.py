"""One update of the parameters: by the recipe's optax optimiser, or by Adam in one kernel."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Int

from jax_splat import Harmonics
from jax_splat._base.constants import rest_size
from jax_splat._ffi.adam import AdamStep, RestGradient, adam_rows
from jax_splat.train._model import trained
from jax_splat.train._recipe import Recipe, required_extent
from jax_splat.train._slots import accepted, changed, every_field, is_used, map_rows
from jax_splat.train._state import Parameters, State, row_spec

# A shorter run has higher rates, but not for opacity, where they would kill too many Gaussians.
_FULL_STEPS, _RATE_SCALE_POWER = 30_000, 0.3
_LAST_MEANS_RATE = 0.01  # As a share of the first.
# Gradients are as small as one pixel's share of a mean.
_EPSILON = 1e-15
_MOST_SPREADS = 50
_MEANS, _BASE, _REST = 0, 4, 5  # Places among a scene's leaves.


def first_optimizer_state(parameters: Any, recipe: Recipe) -> optax.OptState:
    colors = parameters.scene.colors
    if recipe.optimizer is None and recipe.adam.lean and isinstance(colors, Harmonics):
        scene = changed(parameters.scene, colors=Harmonics(colors.base, colors.rest[:, :0]))
        parameters = dataclasses.replace(parameters, scene=scene)
    return (recipe.optimizer or optax.scale_by_adam()).init(_without_model(parameters))


def first_model_optimizer_state(parameters: Parameters, recipe: Recipe) -> optax.OptState | None:
    if parameters.model_arrays is None:
        return None
    return _model_optimizer(recipe, 0).init(trained(parameters.model_arrays))


def _model_optimizer(recipe: Recipe, rate: Any) -> optax.GradientTransformation:
    if recipe.model_optimizer is not None:
        return recipe.model_optimizer
    # Not a chain, so that the state is Adam's alone, which an export knows.
    adam = optax.scale_by_adam(eps=_EPSILON)

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        directions, state = adam.update(updates, state)
        return jax.tree.map(lambda direction: -rate * direction, directions), state

    return optax.GradientTransformation(adam.init, update)


def updated(state: State, gradient: Parameters, is_good: Bool[Array, ""], recipe: Recipe) -> State:
    """Free slots stay as they are, as does everything unless `is_good`. All stays finite."""
    # Harmonics that get no update stay zero, so the scene itself needs no masked copy.
    degree = jnp.minimum(state.step // max(1, round(recipe.adam.degree_every * recipe.steps)), 3)
    update = _by_adam if recipe.optimizer is None else _by_optax
    bare = dataclasses.replace(state, parameters=_without_model(state.parameters))
    parameters, optimizer_state = update(
        bare, _without_model(gradient), rest_size(degree), is_good, recipe
    )
    arrays, model_optimizer_state = _updated_model(state, gradient.model_arrays, is_good, recipe)
    return dataclasses.replace(
        state,
        parameters=dataclasses.replace(parameters, model_arrays=arrays),
        optimizer_state=optimizer_state,
        model_optimizer_state=model_optimizer_state,
    )


def _without_model(parameters: Parameters) -> Any:
    return dataclasses.replace(parameters, model_arrays=None)


def _updated_model(state: State, gradient: Any, is_good: Bool[Array, ""], recipe: Recipe) -> Any:
    if (arrays := state.parameters.model_arrays) is None:
        return None, None
    _, rate_scale, late = _schedule(state.step, recipe)
    rate = recipe.rates.model * math.sqrt(recipe.views_per_step) * rate_scale * late
    old = trained(arrays), state.model_optimizer_state
    optimizer = _model_optimizer(recipe, rate)
    new, optimizer_state = _optax_step(optimizer, trained(gradient), old, state, is_good)
    floats, others = eqx.partition(arrays, eqx.is_inexact_array)
    floats = jax.tree.unflatten(jax.tree.structure(floats), jax.tree.leaves(new))
    return eqx.combine(floats, others), optimizer_state


def _by_optax(
    state: State, gradient: Any, rest_rows: Int[Array, ""], is_good: Bool[Array, ""], recipe: Recipe
) -> tuple[Parameters, optax.OptState]:
    assert recipe.optimizer is not None
    if isinstance(colors := gradient.scene.colors, Harmonics):
        rest = jnp.where(jnp.arange(colors.rest.shape[1])[:, None] < rest_rows, colors.rest, 0)
        scene = changed(gradient.scene, colors=Harmonics(colors.base, rest))
        gradient = dataclasses.replace(gradient, scene=scene)
    old = state.parameters, state.optimizer_state
    return _optax_step(recipe.optimizer, gradient, old, state, is_good)


def _optax_step(
    optimizer: optax.GradientTransformation,
    gradient: Any,
    old: tuple[Any, Any],
    state: State,
    is_good: Bool[Array, ""],
) -> Any:
    """`old` and the result are the values and the optimiser's state."""
    updates, optimizer_state = optimizer.update(gradient, old[1], old[0])
    return map_rows(
        accepted,
        lambda new, old: accepted(is_good, new, old),
        every_field(state.scene, is_used(state.scene) & is_good),
        (optax.apply_updates(old[0], updates), optimizer_state),
        old,
    )


def _by_adam(
    state: State, gradient: Any, rest_rows: Int[Array, ""], is_good: Bool[Array, ""], recipe: Recipe
) -> tuple[Parameters, optax.OptState]:
    moments: Any = state.optimizer_state
    rows = is_used(state.scene) & is_good
    on_slots, on_photos = (_adam_kernel(state.mesh, is_split) for is_split in (True, False))
    steps = _adam_steps(state, moments.count + 1, rest_rows, recipe)
    slopes = jax.tree.leaves(gradient, is_leaf=lambda node: isinstance(node, RestGradient))
    trees = state.parameters, moments.mu, moments.nu
    arrays = list(zip(*map(jax.tree.leaves, trees), strict=True))
    # The means come last, since the harmonics' kernel reads them and XLA would otherwise copy them.
    for i in (*range(1, len(steps)), _MEANS):
        if not arrays[i][0].size:
            continue
        if i >= len(jax.tree.leaves(state.scene)):
            is_moved = jnp.full(len(arrays[i][0]), is_good)
            arrays[i] = on_photos(*arrays[i], slopes[i], is_moved, steps[i])
        elif i == _REST and recipe.adam.lean:
            slope, is_seen = _over_spread(slopes[i], slopes[_BASE], arrays[_BASE][2], steps[_BASE])
            own = on_slots(arrays[i][0], None, None, slope, rows & is_seen, steps[i])[0]
            arrays[i] = own, *arrays[i][1:]
        else:
            arrays[i] = on_slots(*arrays[i], slopes[i], rows, steps[i])
        if isinstance(slopes[i], RestGradient):
            arrays[i], arrays[_MEANS] = jax.lax.optimization_barrier((arrays[i], arrays[_MEANS]))
    parameters, firsts, seconds = map(
        jax.tree.structure(state.parameters).unflatten, zip(*arrays, strict=True)
    )
    return parameters, optax.ScaleByAdamState(moments.count + is_good, firsts, seconds)


def _over_spread(
    d_rest: Array | RestGradient, d_base: Array, seconds: Array, step: AdamStep
) -> tuple[Array | RestGradient, Bool[Array, " N"]]:
    """A gradient over the root of the base colour's second moment, and the rows that have one."""
    spread = jnp.sqrt(seconds / (1 - jnp.float32(step.second_decay) ** step.number)) + _EPSILON
    if isinstance(d_rest, RestGradient):
        return d_rest._replace(d_base=d_base / spread), jnp.any(d_base != 0, axis=1)
    # Several views may cancel in the base colour's gradient alone, so its moment is no bound.
    scaled = jnp.clip(d_rest / spread[:, None], -_MOST_SPREADS, _MOST_SPREADS)
    return scaled, jnp.any(d_rest != 0, axis=(1, 2))


def _adam_kernel(mesh: Mesh | None, is_split: bool) -> Callable[..., Any]:
    """`adam_rows`, for rows that the devices split among them, or that each has whole."""
    if mesh is None:
        return adam_rows
    spec = row_spec(mesh) if is_split else PartitionSpec()
    in_specs = (*[spec] * 5, PartitionSpec())
    return jax.shard_map(adam_rows, mesh=mesh, in_specs=in_specs, out_specs=spec, check_vma=False)


def _schedule(step: Int[Array, ""], recipe: Recipe) -> tuple[Array, float, Array]:
    """The share of the run that is done, and the rates' factors for its length and that share."""
    progress = jnp.minimum(step / recipe.steps, 1)
    late = recipe.adam.last_rate ** (progress**recipe.adam.hold)
    return progress, (_FULL_STEPS / recipe.steps) ** _RATE_SCALE_POWER, late


def _adam_steps(
    state: State, count: Int[Array, ""], rest_rows: Int[Array, ""], recipe: Recipe
) -> list[AdamStep]:
    """One for each leaf of the parameters.

    A batch scales them as in Grendel (2024), so that Adam remembers the same number of photos.
    """
    rates, views = recipe.rates, recipe.views_per_step
    progress, rate_scale, late = _schedule(state.step, recipe)

    def at(rate: Any, columns: Any = math.inf) -> AdamStep:
        first, second = recipe.adam.first_decay**views, recipe.adam.second_decay**views
        return AdamStep(math.sqrt(views) * rate, first, second, _EPSILON, count, columns)

    steps = [
        at(rates.means * required_extent(recipe) * rate_scale * _LAST_MEANS_RATE**progress),
        at(rates.log_scales * rate_scale * late),
        at(rates.quats * rate_scale * late),
        at(rates.opacity_logits * late),
        at(rates.base * rate_scale * late),
    ]
    if isinstance(state.scene.colors, Harmonics):
        steps.append(at(rates.rest * rate_scale * late, 3 * rest_rows))
    parameters = state.parameters
    others = (
        (parameters.twists, rates.poses),
        (parameters.exposures, rates.exposures),
        (parameters.lenses, rates.lenses),
        (parameters.shutters, rates.shutters),
    )
    return steps + [at(rate * rate_scale * late) for leaf, rate in others if leaf is not None]
