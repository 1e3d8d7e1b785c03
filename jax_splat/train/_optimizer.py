"""The optimiser of a recipe."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jax_splat import Gaussians, Harmonics
from jax_splat.train._recipe import Recipe, required_extent
from jax_splat.train._state import Parameters

_FULL_STEPS = 30_000
# Gradients are as small as one pixel's share of a mean.
_EPSILON = 1e-15


def optimizer_of(recipe: Recipe) -> optax.GradientTransformation:
    return _adam(recipe) if recipe.optimizer is None else recipe.optimizer


def _adam(recipe: Recipe) -> optax.GradientTransformation:
    """Scaled for the batch as in Grendel (2024): its memory spans the same number of photos."""
    rates, views = recipe.rates, recipe.views_per_step
    moments = optax.scale_by_adam(0.9**views, rates.b2**views, _EPSILON)
    haste = math.sqrt(views) * (_FULL_STEPS / recipe.steps) ** rates.boost

    def update(gradient: Any, state: Any, parameters: Any = None) -> tuple[Any, Any]:
        progress = jnp.minimum(state.count / recipe.steps, 1)
        has_harmonics = isinstance(gradient.scene.colors, Harmonics)
        fall = rates.last ** (progress**2)
        scene_rates: list[Any] = [
            rates.means * required_extent(recipe) * rates.last_means**progress / fall,
            rates.log_scales,
            rates.quats,
            rates.opacity_logits,
            rates.base,
            *([rates.rest] if has_harmonics else []),
        ]
        all_rates = Parameters(
            jax.tree.unflatten(jax.tree.structure(gradient.scene), scene_rates),
            rates.poses,
            rates.exposures,
        )
        directions, state = moments.update(gradient, state)
        return jax.tree.map(
            lambda rate, way: None if way is None else -haste * fall * rate * way,
            all_rates,
            directions,
        ), state

    return optax.GradientTransformation(moments.init, update)
