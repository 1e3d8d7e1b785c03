"""`step`: one update of a run."""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jax_splat import Camera, Probe
from jax_splat.train._densify.refinement import refined
from jax_splat.train._densify.strategy import Moment
from jax_splat.train._drawing import after_render, draw, exposed, refined_cameras
from jax_splat.train._geometry_losses import mean_thickness
from jax_splat.train._init import check_state
from jax_splat.train._lenses import refined_lens
from jax_splat.train._model import map_per_gaussian
from jax_splat.train._poses import stepped_twists
from jax_splat.train._recipe import Recipe, required_extent, view_loss
from jax_splat.train._slots import accepted, channels_of, is_used, where_rows
from jax_splat.train._state import Parameters, State, photo_count, placed, row_spec
from jax_splat.train._target import Target, alpha_of, check_targets, composited, has_alpha
from jax_splat.train._update import updated


def step(state: State, targets: Target, recipe: Recipe) -> tuple[State, Float[Array, ""]]:
    """Refines the scene if that is due, and takes one step of the optimiser on some views.

    It is pure and keeps every shape, so it runs under `jax.jit` and `jax.lax.scan`. Returns the
    next state and the views' mean loss, with a model's penalty.
    """
    check_state(state, recipe)
    check_targets(targets)
    strategy, cameras = recipe.strategy, targets.camera
    key = jax.random.fold_in(jax.random.key(state.seed, impl="threefry2x32"), state.step)
    refining, drawing, following = (
        Moment(state.step, recipe.steps, required_extent(recipe), own)
        for own in jax.random.split(key, 3)
    )
    # First, since a GPU's host waits here for the condition, and can then queue all the rest.
    is_due = strategy.is_due(state.step, recipe.steps) & ~state.halted
    # A loop that runs once or not at all. `lax.cond` would copy the state whenever it is not due.
    _, state = jax.lax.while_loop(
        lambda carried: carried[0],
        lambda carried: (jnp.bool_(False), refined(carried[1], recipe, refining)),
        (is_due, state),
    )

    views = len(targets.photo)
    probe = Probe.zeros(state.scene.count, views) if strategy.statistics_size else None
    (d_parameters, d_probe), loss = eqx.filter_grad(_objective, has_aux=True)(
        (state.parameters, probe), targets, recipe, drawing, state.mesh
    )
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


def _objective(
    inputs: tuple[Parameters, Probe | None],
    targets: Target,
    recipe: Recipe,
    moment: Moment,
    mesh: jax.sharding.Mesh | None,
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    parameters, probe = inputs
    model, channels = parameters.model, channels_of(parameters.scene)
    if targets.index is None and photo_count(parameters):
        raise ValueError(
            "the run learns a shutter, pose, exposure or appearance for each photo: pass "
            "targets.index."
        )
    backgrounds = _backgrounds(targets, channels, recipe, moment.key)
    targets = composited(targets, backgrounds, channels)
    targets = dataclasses.replace(targets, camera=_cameras(parameters, targets, recipe))
    rendering, targets = draw(parameters.scene, model, targets, probe, recipe, mesh)
    if (exposures := parameters.exposures) is not None:
        differences = exposures - jnp.mean(exposures, axis=0)
        rendering = exposed(rendering, differences[targets.index], backgrounds)
    rendering = after_render(model, rendering, targets)
    losses = jax.vmap(functools.partial(view_loss, recipe=recipe))
    if mesh is not None and len(targets.photo) % mesh.size == 0:
        # XLA cannot split SSIM's kernel by itself, and would gather the pictures.
        # Unchecked, or a loop in a loss would need its carry marked as varying.
        spec = row_spec(mesh)
        losses = jax.shard_map(losses, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    steps = jnp.full(len(targets.photo), moment.step)
    loss = jnp.mean(losses(rendering, targets, steps), dtype=jnp.float32)
    if model is not None:
        if jnp.ndim(penalty := model.penalty()):
            raise TypeError(f"{type(model).__name__}.penalty gave an array: return one number.")
        loss += jnp.float32(penalty)
    if targets.index is not None and (photos := photo_count(parameters)):
        loss += _nan_unless_within(targets.index, photos)
    if targets.lens is not None and parameters.lenses is not None:
        loss += _nan_unless_within(targets.lens, len(parameters.lenses))
    penalty = recipe.strategy.penalty(parameters.scene, moment)
    if recipe.surface:
        penalty += recipe.thickness_weight / moment.extent * mean_thickness(parameters.scene)
    return loss + penalty, loss


def _cameras(parameters: Parameters, targets: Target, recipe: Recipe) -> Camera:
    """With all that has been learned about them."""
    cameras, lenses, shutters = targets.camera, parameters.lenses, parameters.shutters
    if parameters.twists is not None:
        cameras = refined_cameras(cameras, parameters.twists[targets.index], recipe)
    if lenses is None:
        return cameras
    if targets.lens is None and len(lenses) > 1:
        raise ValueError(f"the run learns {len(lenses):,} lenses: pass targets.lens.")
    rows = lenses[jnp.zeros(len(targets.photo), int) if targets.lens is None else targets.lens]
    own = None if shutters is None else shutters[targets.index]
    return jax.vmap(functools.partial(refined_lens, recipe=recipe))(cameras, rows, own)


def _nan_unless_within(indices: Int[Array, " V"], count: int) -> Float[Array, ""]:
    """JAX would clamp a wrong index to another row, and drop its gradient."""
    return jnp.where(jnp.all((indices >= 0) & (indices < count)), 0, jnp.nan)


def _backgrounds(
    targets: Target, channels: int, recipe: Recipe, key: PRNGKeyArray
) -> Float[Array, "V 3"]:
    if targets.background is not None:
        return jnp.float32(targets.background)
    fixed = jnp.broadcast_to(jnp.array(recipe.background, jnp.float32), (len(targets.photo), 3))
    if not recipe.random_background or not has_alpha(targets, channels):
        return fixed
    is_clear = alpha_of(targets)[..., 0] < 1
    is_clear = is_clear if targets.mask is None else is_clear & targets.mask
    drawn = jax.random.uniform(key, fixed.shape, jnp.float32)
    return where_rows(jnp.any(is_clear, axis=(1, 2)), drawn, fixed)


def _per_view(d_probe: Probe | None, cameras: Camera) -> Probe | None:
    """In units that depend on neither the size of the pictures nor their number."""
    if d_probe is None:
        return None
    unit = len(d_probe.radii) * np.array([cameras.width, cameras.height], np.float32) / 2
    return Probe(d_probe.means * unit, d_probe.absolute_means * unit, d_probe.radii)
