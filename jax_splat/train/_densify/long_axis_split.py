"""Densification by splits along the longest axis, after Improved-GS (2025)."""

import dataclasses
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jax_splat import Gaussians, Probe
from jax_splat.train._densify.strategy import Moment, Statistics, Strategy, with_screen_gradients
from jax_splat.train._ranges import check_fields, check_shares
from jax_splat.train._slots import (
    changed,
    every_field,
    freed,
    in_world_axes,
    is_used,
    mean_of_used,
    sources_of_copies,
    take_rows,
    where_rows,
)

# Powers in a Gaussian's claim to be split: of the views that saw it, and of its opacity.
_VIEWS_POWER, _OPACITY_POWER = -0.45, 0.55
# Of the noise on the claim's logarithm. With none, the same few places would get every split.
_TEMPERATURE = 0.8
_LEAST_INTERVAL = 10  # The halves need some steps to settle.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LongAxisSplit(Strategy):
    """Cuts Gaussians with large screen gradients in two across their longest axis.

    The scene grows at a steady pace until it fills its budget. From then on, splits only take the
    slots of Gaussians that have faded. The slots are kept in spatial order, which draws faster.

    Attributes:
        full: The share of the run after which the budget is used.
        offset: How far each half moves, as a share of three standard deviations.
        fade: Each half's share of the opacity.
        min_opacity: A fainter Gaussian is pruned.
        opacity_penalty: The weight of the mean opacity, which makes idle Gaussians fade.
    """

    start: float = 0.02
    stop: float = 0.85
    every: float = 0.009
    full: float = 0.4
    offset: float = 0.3
    fade: float = 0.8
    min_opacity: float = 0.0045
    opacity_penalty: float = 0.003

    statistics_size: ClassVar[int] = 2
    sorts_slots: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self, "full")
        check_fields(self, "offset", "fade", "min_opacity", high=0.99)
        check_fields(self, "opacity_penalty")

    def interval(self, steps: int) -> int:
        return max(super().interval(steps), _LEAST_INTERVAL)

    def penalty(self, scene: Gaussians, moment: Moment) -> Float[Array, ""]:
        return self.opacity_penalty * mean_of_used(scene, jax.nn.sigmoid(scene.opacity_logits))

    def after_step(
        self, scene: Gaussians, statistics: Statistics, probe: Probe | None, moment: Moment
    ) -> tuple[Gaussians, Statistics]:
        return scene, with_screen_gradients(statistics, probe)

    def refine(
        self, scene: Gaussians, statistics: Statistics, room: Int[Array, ""], moment: Moment
    ) -> tuple[Gaussians, Gaussians]:
        opacities = jax.nn.sigmoid(scene.opacity_logits)
        is_pruned = is_used(scene) & (opacities < self.min_opacity)
        scene = freed(scene, is_pruned)

        gradients, views = statistics.T
        is_candidate = is_used(scene) & (gradients > 0)
        claims = jnp.log(gradients * views**_VIEWS_POWER * opacities**_OPACITY_POWER)
        claims += _TEMPERATURE * jax.random.gumbel(moment.key, claims.shape, claims.dtype)
        turns_left = 1 + (self.full * moment.steps - moment.step) / self.interval(moment.steps)
        growth = jnp.minimum(jnp.int32(jnp.ceil(room / jnp.maximum(turns_left, 1))), room)
        count = jnp.minimum(growth + jnp.sum(is_pruned), (jnp.sum(is_candidate) + 1) // 2)
        sources, is_new, is_split = sources_of_copies(scene, is_candidate, claims, count)

        scene = take_rows(scene, sources)
        is_longest = jnp.arange(3) == jnp.argmax(scene.log_scales, axis=1, keepdims=True)
        along = jnp.where(is_longest, 3 * self.offset * jnp.exp(scene.log_scales), 0)
        shifts = in_world_axes(scene, where_rows(is_new, -along, along))
        # The halves lie inside the whole, and touch it at its ends and its sides.
        shrink = jnp.where(is_longest, math.log1p(-self.offset), math.log1p(-(self.offset**2)) / 2)
        logits = jax.scipy.special.logit(self.fade * opacities[sources])
        scene = changed(
            scene,
            means=where_rows(is_split, scene.means + shifts, scene.means),
            log_scales=where_rows(is_split, scene.log_scales + shrink, scene.log_scales),
            opacity_logits=jnp.where(is_split, logits, scene.opacity_logits),
        )
        return scene, every_field(scene, is_split)
