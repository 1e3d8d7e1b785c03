"""`step`: one update of a run."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jax_splat import Camera, Probe
from jax_splat.train._densify.refinement import refined
from jax_splat.train._densify.strategy import Moment
from jax_splat.train._init import check_state
from jax_splat.train._model import map_per_gaussian
from jax_splat.train._objective import gradients
from jax_splat.train._poses import stepped_twists
from jax_splat.train._recipe import Recipe, required_extent
from jax_splat.train._slots import accepted, is_used, where_rows
from jax_splat.train._state import State, placed
from jax_splat.train._target import Target, check_targets
from jax_splat.train._update import updated


def step(state: State, targets: Target, recipe: Recipe) -> tuple[State, Float[Array, ""]]:
    """Refines the scene if that is due, and takes one step of the optimiser on some views.

    It is pure and keeps every shape, so it runs under `jax.jit` and `jax.lax.scan`. Returns the
    next state and the views' mean loss, with a model's penalty.
    """
    check_state(state, recipe)
    check_targets(targets)
    # First, since a GPU's host waits here for the condition, and can then queue all the rest.
    return optimized(refined_if_due(state, recipe), targets, recipe)


def refined_if_due(state: State, recipe: Recipe) -> State:
    is_due = recipe.strategy.is_due(state.step, recipe.steps) & ~state.halted
    moment = _moments(state, recipe)[0]
    # A loop that runs once or not at all. `lax.cond` would copy the state whenever it is not due.
    _, state = jax.lax.while_loop(
        lambda carried: carried[0],
        lambda carried: (jnp.bool_(False), refined(carried[1], recipe, moment)),
        (is_due, state),
    )
    return placed(state)


def optimized(state: State, targets: Target, recipe: Recipe) -> tuple[State, Float[Array, ""]]:
    """All of `step` but the refinement."""
    strategy, cameras = recipe.strategy, targets.camera
    _, drawing, following = _moments(state, recipe)
    d_parameters, d_probe, loss = gradients(state, targets, recipe, drawing)
    # Free slots must count in no optimiser's norm, and their NaNs do no harm.
    d_parameters = map_per_gaussian(
        lambda rows: where_rows(~is_used(state.scene), jnp.zeros_like(rows), rows), d_parameters
    )
    # Every pixel's gradient reaches some opacity, so one field of the scene shows a bad one.
    telling = jax.tree.leaves((d_parameters.scene.opacity_logits, d_parameters.model_arrays))
    is_good = jnp.isfinite(sum(map(jnp.sum, telling), loss)) & ~state.halted
    twists, state = state.parameters.twists, updated(state, d_parameters, is_good, recipe)
    if twists is not None and recipe.pose_error and recipe.optimizer is None:
        twists = stepped_twists(twists, state, d_parameters.twists, targets, is_good, recipe)
        state = eqx.tree_at(lambda state: state.parameters.twists, state, twists)

    before = state.scene, state.statistics
    after = strategy.after_step(*before, _per_view(d_probe, cameras), following)
    accept = functools.partial(accepted, is_used(state.scene) & is_good)
    scene, statistics = jax.tree.map(accept, after, before)
    state = dataclasses.replace(
        state,
        parameters=dataclasses.replace(state.parameters, scene=scene),
        statistics=statistics,
        step=state.step + is_good,
        halted=~is_good,
    )
    return placed(state), loss


def _moments(state: State, recipe: Recipe) -> list[Moment]:
    """For refining, for drawing, and for what follows the update."""
    key = jax.random.fold_in(jax.random.key(state.seed, impl="threefry2x32"), state.step)
    extent = required_extent(recipe)
    return [Moment(state.step, recipe.steps, extent, own) for own in jax.random.split(key, 3)]


def _per_view(d_probe: Probe | None, cameras: Camera) -> Probe | None:
    """In units that depend on neither the size of the pictures nor their number."""
    if d_probe is None:
        return None
    unit = len(d_probe.radii) * np.array([cameras.width, cameras.height], np.float32) / 2
    return Probe(d_probe.means * unit, d_probe.absolute_means * unit, d_probe.radii)
