"""`init`: from a scene to the state of a run."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, UInt32

from jax_splat import Gaussians, Harmonics, shard
from jax_splat._base.arrays import grown
from jax_splat._base.constants import UNUSED_LOGIT, rest_size
from jax_splat.train._lenses import LENS_SIZE
from jax_splat.train._model import Model, packed, padded_rows, with_rows
from jax_splat.train._ranges import check_seed, check_whole
from jax_splat.train._recipe import Recipe, required_extent
from jax_splat.train._shard_map import shard_map
from jax_splat.train._slots import changed, freed, where_rows
from jax_splat.train._state import Parameters, State, automatic, placed, row_spec
from jax_splat.train._update import first_model_optimizer_state, first_optimizer_state

_LEAST_LOG_SCALE = -60
_LOG_FLATNESS = -7.0  # About a thousandth.


def init(
    scene: Gaussians,
    recipe: Recipe,
    *,
    seed: int = 0,
    photos: int = 0,
    mesh: Mesh | None = None,
    model: Model | None = None,
    lenses: int = 1,
) -> State:
    """Puts a scene into `recipe.max_gaussians` slots, in float32 and at the recipe's degree.

    Args:
        photos: The number of training photos, if poses, exposures or shutters are learned.
        mesh: Splits the slots and their optimiser state among the devices of its one axis.
        model: A model to learn beside the scene. The state gets a copy.
        lenses: How many physical cameras took the photos, if lenses or shutters are learned.
    """
    required_extent(recipe)
    if not isinstance(scene, Gaussians) or scene.means.ndim != 2:
        raise TypeError("scene is not one scene: pass a jax_splat.Gaussians with no batch axes.")
    if not 0 < scene.count <= recipe.max_gaussians:
        raise ValueError(
            f"the scene has {scene.count:,} Gaussians and max_gaussians is "
            f"{recipe.max_gaussians:,}: start from 1 or more, and raise the budget to hold them."
        )
    _check_fields(scene, recipe)
    if (recipe.refine_poses or recipe.refine_exposure or recipe.refine_shutter) and photos < 1:
        raise ValueError(
            "the recipe learns a shutter, pose or exposure for each photo: pass photos=."
        )
    check_whole("lenses", lenses, 1)
    if not isinstance(seed, jax.Array):  # Which may be traced.
        check_seed(seed)
    arrays = with_rows(packed(model), scene.count, "give it a row for each, or one row for all")
    mesh = automatic(mesh)
    scene = scene if mesh is None else shard(scene, mesh)
    slots = slots_for(recipe.max_gaussians, mesh)
    return _compiled(scene, jnp.uint32(seed), recipe, slots, photos, mesh, arrays, lenses)


def _check_fields(scene: Gaussians, recipe: Recipe) -> None:
    """Adam has a rate for each field of `Gaussians`, and none for those of a subclass."""
    known = {field.name for field in dataclasses.fields(Gaussians)}
    own = [f.name for f in dataclasses.fields(scene) if not f.metadata.get("static")]
    added = [name for name in own if name not in known and jax.tree.leaves(getattr(scene, name))]
    if added and recipe.optimizer is None:
        raise TypeError(
            f"{type(scene).__name__} adds {' and '.join(added)} to Gaussians, which the trainer "
            "has no rate for: keep it in a jax_splat.train.PerGaussian, in a Model."
        )


def check_state(state: State, recipe: Recipe) -> None:
    """Refuses a recipe that needs other arrays than the state has."""
    if not isinstance(state, State):
        raise TypeError(f"state is a {type(state).__name__}: pass what jax_splat.train.init gives.")
    parameters, colors = state.parameters, state.scene.colors
    _check_fields(state.scene, recipe)

    def differs(held: Any, first: Callable[[Parameters, Recipe], Any]) -> bool:
        wanted = jax.eval_shape(lambda p: first(p, recipe), parameters)
        # Lean moments differ from others only in being empty.
        held, wanted = (jax.tree.map(lambda x: 0 in jnp.shape(x), each) for each in (held, wanted))
        return jax.tree.flatten(held) != jax.tree.flatten(wanted)

    differences = {
        "max_gaussians": state.scene.count < recipe.max_gaussians,
        "degree": isinstance(colors, Harmonics)
        and colors.rest.shape[1] != rest_size(recipe.degree),
        "strategy": state.statistics.shape[1] != recipe.strategy.statistics_size,
        "refine_poses": (parameters.twists is None) == bool(recipe.refine_poses),
        "refine_exposure": (parameters.exposures is None) == bool(recipe.refine_exposure),
        "refine_lens": (parameters.lenses is None) == _learns_lenses(recipe),
        "refine_shutter": (parameters.shutters is None) == bool(recipe.refine_shutter),
        "optimizer": differs(state.optimizer_state, first_optimizer_state),
        "model_optimizer": differs(state.model_optimizer_state, first_model_optimizer_state),
    }
    if names := [name for name, is_other in differences.items() if is_other]:
        raise ValueError(
            f"the state was made for another {' and '.join(names)}: use its own recipe, or start "
            "a new run from state.compact_scene()."
        )


def _learns_lenses(recipe: Recipe) -> bool:
    return bool(recipe.refine_lens or recipe.refine_shutter)


def slots_for(count: int, mesh: Mesh | None) -> int:
    """Each device must be able to deal its rows evenly to all."""
    unit = 1 if mesh is None else mesh.size**2
    return -(-count // unit) * unit


def first_state(
    scene: Gaussians,
    seed: UInt32[Array, ""],
    recipe: Recipe,
    slots: int,
    photos: int,
    mesh: Mesh | None,
    model_arrays: Any = None,
    lenses: int = 1,
) -> State:
    # A weakly typed array would change its type in the first step.
    arrays = jax.tree.map(lambda leaf: jnp.array(leaf, leaf.dtype), model_arrays)
    arrays = padded_rows(padded_rows(arrays, scene.count), slots, 1 if mesh is None else mesh.size)
    if mesh is None:
        scene = _in_slots(scene, slots, recipe.degree)
    else:
        grow = functools.partial(_in_slots, slots=slots // mesh.size, degree=recipe.degree)
        spec = row_spec(mesh)
        scene = shard_map(grow, mesh=mesh, in_specs=(spec,), out_specs=spec)(scene)
    if recipe.options.footprint == "surfel":
        scene = _flat(scene)
    parameters = Parameters(
        scene,
        jnp.zeros((photos, 6), jnp.float32) if recipe.refine_poses else None,
        jnp.zeros((photos, 2, 3), jnp.float32) if recipe.refine_exposure else None,
        arrays,
        jnp.zeros((lenses, LENS_SIZE), jnp.float32) if _learns_lenses(recipe) else None,
        jnp.zeros((photos, 6), jnp.float32) if recipe.refine_shutter else None,
    )
    state = State(
        parameters,
        first_optimizer_state(parameters, recipe),
        jnp.zeros((slots, recipe.strategy.statistics_size), jnp.float32),
        jnp.int32(0),
        seed,
        jnp.bool_(False),
        mesh,
        first_model_optimizer_state(parameters, recipe),
    )
    return placed(state)


def _flat(scene: Gaussians) -> Gaussians:
    """A surfel's third scale is not drawn, but strategies and other programs read it."""
    sides = scene.log_scales[:, :2]
    third = jnp.min(sides, axis=1, keepdims=True) + _LOG_FLATNESS
    return changed(scene, log_scales=jnp.hstack([sides, third]))


def _in_slots(scene: Gaussians, slots: int, degree: int) -> Gaussians:
    """A row that is not finite becomes a free slot."""
    # Opacity 0 or 1 and scale 0 are valid, but an optimiser needs finite numbers.
    scene = changed(
        jax.tree.map(jnp.float32, scene),
        opacity_logits=jnp.clip(jnp.float32(scene.opacity_logits), UNUSED_LOGIT, -UNUSED_LOGIT),
        log_scales=jnp.maximum(jnp.float32(scene.log_scales), _LEAST_LOG_SCALE),
    )
    is_finite = [jnp.all(jnp.isfinite(x), axis=range(1, x.ndim)) for x in jax.tree.leaves(scene)]
    is_kept = jnp.all(jnp.stack(is_finite), axis=0)
    scene = jax.tree.map(lambda leaf: where_rows(is_kept, leaf, jnp.zeros_like(leaf)), scene)
    if isinstance(scene.colors, Harmonics):
        size = rest_size(degree)
        rest = grown(scene.colors.rest[:, :size], size, axis=1)
        scene = changed(scene, colors=Harmonics(scene.colors.base, rest))
    return freed(jax.tree.map(lambda leaf: grown(leaf, slots), scene), ~grown(is_kept, slots))


_compiled = jax.jit(first_state, static_argnums=(2, 3, 4, 5, 7))
