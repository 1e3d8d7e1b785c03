"""What a step minimises, and its gradient."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jax_splat import Camera, Harmonics, Probe
from jax_splat._ffi.adam import RestGradient
from jax_splat.train._densify.long_axis_split import LongAxisSplit
from jax_splat.train._densify.relocation import Relocation
from jax_splat.train._densify.strategy import Moment, Strategy
from jax_splat.train._drawing import after_render, draw, exposed, refined_cameras
from jax_splat.train._geometry_losses import mean_thickness
from jax_splat.train._lenses import refined_lens
from jax_splat.train._model import Model
from jax_splat.train._recipe import Recipe, view_loss
from jax_splat.train._slots import channels_of, where_rows
from jax_splat.train._state import Parameters, State, photo_count, row_spec
from jax_splat.train._target import Target, alpha_of, composited, has_alpha

_COLORLESS_PENALTIES = Strategy.penalty, Relocation.penalty, LongAxisSplit.penalty


def gradients(
    state: State, targets: Target, recipe: Recipe, moment: Moment
) -> tuple[Parameters, Probe | None, Float[Array, ""]]:
    """Those of the parameters and of the strategy's probe, and the loss.

    That of the higher harmonics is a `RestGradient` where Adam's kernel can find it by itself.
    """
    scene, views = state.scene, len(targets.photo)
    probe = Probe.zeros(scene.count, views) if recipe.strategy.statistics_size else None
    is_factored = _is_factored(state, targets, recipe)

    def with_rest(parameters: Parameters, rest: Any) -> Parameters:
        return eqx.tree_at(lambda p: p.scene.colors.rest, parameters, rest)

    def objective(inputs: tuple[Any, Probe | None]) -> Any:
        parameters, probe = inputs
        if is_factored:
            parameters = with_rest(parameters, jax.lax.stop_gradient(parameters.scene.colors.rest))
        return _objective(parameters, probe, targets, recipe, moment, state.mesh)

    (d, d_probe), (loss, cameras) = eqx.filter_grad(objective, has_aux=True)(
        (state.parameters, probe)
    )
    if is_factored:
        pose = jnp.float32(cameras.camera_from_world[0])
        d = with_rest(d, RestGradient(d.scene.colors.base, scene.means, pose))
    return d, d_probe, loss


def _is_factored(state: State, targets: Target, recipe: Recipe) -> bool:
    """Whether the harmonics reach the objective only by being read from one point."""
    model, colors = state.parameters.model, state.scene.colors
    return (
        isinstance(colors, Harmonics)
        and colors.rest.size > 0
        and recipe.optimizer is None
        and state.mesh is None
        and len(targets.photo) == 1
        and targets.camera.shutter is None
        and not recipe.refine_shutter
        and (model is None or type(model).before_render is Model.before_render)
        and type(recipe.strategy).penalty in _COLORLESS_PENALTIES
    )


def _objective(
    parameters: Parameters,
    probe: Probe | None,
    targets: Target,
    recipe: Recipe,
    moment: Moment,
    mesh: jax.sharding.Mesh | None,
) -> tuple[Float[Array, ""], tuple[Float[Array, ""], Camera]]:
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
    return loss + penalty, (loss, targets.camera)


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
