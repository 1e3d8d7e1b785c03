"""How a state's arrays are named and shaped in a checkpoint."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from jax_splat import Gaussians, Harmonics
from jax_splat.train._densify.refinement import balanced
from jax_splat.train._init import first_state
from jax_splat.train._model import Model, map_per_gaussian, packed
from jax_splat.train._recipe import Recipe
from jax_splat.train._slots import freed
from jax_splat.train._state import State, placed

_COLORS = "parameters-scene-colors"
_LENSES = "parameters-lenses"


def names_and_leaves(state: State) -> tuple[list[str], list[Any]]:
    pairs = jax.tree.leaves_with_path(state)
    names = [jax.tree_util.keystr(path, simple=True, separator="-") for path, _ in pairs]
    return names, [leaf for _, leaf in pairs]


def named_arrays(state: State) -> dict[str, Any]:
    """Orbax refuses empty arrays."""
    return {name: leaf for name, leaf in zip(*names_and_leaves(state), strict=True) if leaf.size}


def template_of(header: dict[str, Any], recipe: Recipe, slots: int, model: Model | None) -> State:
    def shapes(arrays: Any) -> State:
        row = jnp.zeros((1, 3), jnp.float32)
        if header["has_harmonics"]:
            colors = Harmonics(row, jnp.zeros((1, 0, 3)))
        else:
            colors = jnp.zeros((1, header["shapes"][_COLORS][1]))
        scene = Gaussians(row, row, jnp.zeros((1, 4)), row[:, 0], colors)
        photos, arrays = max(header["photos"], 1), map_per_gaussian(lambda x: x[:1], arrays)
        lenses = header["shapes"].get(_LENSES, [1])[0]
        return first_state(scene, jnp.uint32(0), recipe, slots, photos, None, arrays, lenses)

    return jax.eval_shape(shapes, packed(model))


@functools.partial(jax.jit, static_argnums=1, donate_argnums=0)
def spread_out(state: State, saved_slots: int) -> State:
    scene = freed(state.scene, jnp.arange(state.scene.count) >= saved_slots)
    parameters = dataclasses.replace(state.parameters, scene=scene)
    return placed(balanced(dataclasses.replace(state, parameters=parameters)))
