"""Densification by relocation: "3D Gaussian Splatting as Markov Chain Monte Carlo" (2024)."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jax_splat import Gaussians, Probe
from jax_splat.train._densify.strategy import Moment, Statistics, Strategy
from jax_splat.train._ranges import check_fields
from jax_splat.train._slots import (
    changed,
    every_field,
    in_world_axes,
    is_used,
    mean_of_used,
    rank_among,
    take_rows,
)

_LAST_NOISE = 0.01  # As a share of the first.
_GATE_SHARPNESS = 100
_MAX_OPACITY = 1 - 2**-23

# The midpoint rule along a Gaussian's axis, out to where it has fallen by 10⁻⁹.
_SPACING = 0.3
_PROFILE = np.exp(-(((np.arange(15) + 0.5) * _SPACING) ** 2)).astype(np.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Relocation(Strategy):
    """Moves faint Gaussians onto strong ones, and grows the scene until the budget is used.

    Attributes:
        growth: The share by which each refinement grows the scene.
        min_opacity: A fainter Gaussian is moved.
        noise: Shakes faint Gaussians, by this many times their covariance over the extent.
        opacity_penalty, scale_penalty: Weights of the mean opacity, and of the mean scale in
            extents. They make the Gaussians that do no work fade.
    """

    growth: float = 0.05
    min_opacity: float = 0.005
    noise: float = 50.0
    opacity_penalty: float = 0.01
    scale_penalty: float = 0.005

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, "growth", "noise", "opacity_penalty", "scale_penalty")
        check_fields(self, "min_opacity", high=1)

    def penalty(self, scene: Gaussians, moment: Moment) -> Float[Array, ""]:
        scales = jnp.mean(jnp.exp(scene.log_scales), axis=1) / moment.extent
        opacities = jax.nn.sigmoid(scene.opacity_logits)
        return mean_of_used(scene, self.opacity_penalty * opacities + self.scale_penalty * scales)

    def after_step(
        self, scene: Gaussians, statistics: Statistics, probe: Probe | None, moment: Moment
    ) -> tuple[Gaussians, Statistics]:
        faintness = self.min_opacity - jax.nn.sigmoid(scene.opacity_logits)
        strength = self.noise / moment.extent * _LAST_NOISE ** (moment.step / moment.steps)
        gate = jnp.where(is_used(scene), strength * jax.nn.sigmoid(_GATE_SHARPNESS * faintness), 0)
        draws = jax.random.normal(moment.key, scene.means.shape)
        shake = in_world_axes(scene, gate[:, None] * jnp.exp(2 * scene.log_scales) * draws)
        return changed(scene, means=scene.means + shake), statistics

    def refine(
        self, scene: Gaussians, statistics: Statistics, room: Int[Array, ""], moment: Moment
    ) -> tuple[Gaussians, Gaussians]:
        used, opacities = is_used(scene), jax.nn.sigmoid(scene.opacity_logits)
        is_strong = opacities > self.min_opacity
        added = jnp.minimum(room, jnp.ceil(self.growth * jnp.sum(used)).astype(jnp.int32))
        moves = jnp.any(is_strong) & jnp.where(used, ~is_strong, rank_among(~used) < added)
        drawn = _draw(moment.key, jnp.where(is_strong, opacities, 0))
        sources = jnp.where(moves, drawn, jnp.arange(scene.count))
        copies = jnp.zeros(scene.count, jnp.int32).at[sources].add(1)

        shared, shrink = share_out(opacities, jnp.maximum(copies, 1))
        shared = jnp.clip(shared, self.min_opacity, _MAX_OPACITY)
        is_shared = copies > 1
        scene = changed(
            scene,
            opacity_logits=jnp.where(
                is_shared, jax.scipy.special.logit(shared), scene.opacity_logits
            ),
            log_scales=scene.log_scales + jnp.where(is_shared, jnp.log(shrink), 0)[:, None],
        )
        return take_rows(scene, sources), every_field(scene, moves | is_shared)


def share_out(
    opacities: Float[Array, " N"], copies: Int[Array, " N"]
) -> tuple[Float[Array, " N"], Float[Array, " N"]]:
    """The opacity, and the factor on scale, with which stacked copies look like their original.

    They cover its centre alike, and the same total along any line through it. The paper expands
    that integral into an alternating series, which cancels in float32.
    """
    shared = -jnp.expm1(jnp.log1p(-jnp.minimum(opacities, _MAX_OPACITY)) / copies)
    covered = -jnp.expm1(copies[:, None] * jnp.log1p(-shared[:, None] * _PROFILE))
    return shared, opacities * _PROFILE.sum() / jnp.sum(covered, axis=1)


def _draw(key: PRNGKeyArray, weights: Float[Array, " N"]) -> Int[Array, " N"]:
    """N rows, each with a chance in proportion to its weight."""
    # In integers, since a running sum of a million floats loses the small ones.
    tickets = jnp.ceil(weights * (2**30 / jnp.maximum(jnp.sum(weights), 1e-20)))
    ends = jnp.cumsum(tickets.astype(jnp.int32))
    draws = jax.random.randint(key, weights.shape, 0, ends[-1], jnp.int32)
    return jnp.searchsorted(ends, draws, side="right")
