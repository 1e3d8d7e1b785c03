"""The densification of the first 3DGS paper (2023), with the absolute gradients of AbsGS (2024)."""

import dataclasses
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jax_splat import Gaussians, Probe
from jax_splat.train._densify.strategy import Moment, Statistics, Strategy, with_screen_gradients
from jax_splat.train._ranges import check_fields, check_shares
from jax_splat.train._slots import (
    changed,
    every_field,
    freed,
    in_world_axes,
    is_used,
    sources_of_copies,
    take_rows,
    where_rows,
)

_SPLIT_SHRINK = 1.6
# Opacities need about this many steps to recover from a reset, however short the run.
_LEAST_RESET_STEPS = 500


@dataclasses.dataclass(frozen=True, kw_only=True)
class CloneAndSplit(Strategy):
    """Doubles the Gaussians with large screen gradients, and prunes the faint and the huge.

    Where the budget is short, the largest gradients come first.

    Attributes:
        min_pull: The absolute screen gradient that doubles a Gaussian, as a mean over the views
            that see it.
        split_scale: A Gaussian larger than this many extents is split, and a smaller one cloned.
        max_scale: After the first reset, a Gaussian larger than this many extents is pruned.
        min_opacity: A fainter Gaussian is pruned. A reset lowers opacities to twice this.
        reset_every: The share of the run from one reset to the next.
    """

    stop: float = 1 / 2
    min_pull: float = 1e-3
    split_scale: float = 0.01
    max_scale: float = 0.1
    min_opacity: float = 0.005
    reset_every: float = 1 / 10

    statistics_size: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self, "reset_every")
        check_fields(self, "min_pull", "split_scale", "max_scale", high=math.inf)
        # After a reset to less than 1/255 nothing would be drawn, so nothing could recover.
        check_fields(self, "min_opacity", low=0.002, high=0.5)

    def after_step(
        self, scene: Gaussians, statistics: Statistics, probe: Probe | None, moment: Moment
    ) -> tuple[Gaussians, Statistics]:
        return scene, with_screen_gradients(statistics, probe)

    def refine(
        self, scene: Gaussians, statistics: Statistics, room: Int[Array, ""], moment: Moment
    ) -> tuple[Gaussians, Gaussians]:
        interval = self.interval(moment.steps)
        reset_steps = max(self.reset_every * moment.steps, _LEAST_RESET_STEPS)
        reset_interval = interval * math.ceil(reset_steps / interval)
        sizes = jnp.exp(jnp.max(scene.log_scales, axis=1)) / moment.extent
        gradients = statistics[:, 0] / jnp.maximum(statistics[:, 1], 1)
        is_candidate = gradients > self.min_pull

        is_huge = (sizes > self.max_scale) & ~is_candidate & (moment.step > reset_interval)
        is_faint = jax.nn.sigmoid(scene.opacity_logits) < self.min_opacity
        is_pruned = is_used(scene) & (is_faint | is_huge)
        scene = freed(scene, is_pruned)

        is_candidate &= is_used(scene)
        count = jnp.minimum(jnp.sum(is_candidate), room + jnp.sum(is_pruned))
        sources, is_new, is_doubled = sources_of_copies(scene, is_candidate, gradients, count)
        is_split = is_doubled & (sizes > self.split_scale)[sources]
        scene = _split(take_rows(scene, sources), is_split, moment)

        is_reset = moment.step % reset_interval == 0
        ceiling = jnp.where(is_reset, jax.scipy.special.logit(2 * self.min_opacity), jnp.inf)
        scene = changed(scene, opacity_logits=jnp.minimum(scene.opacity_logits, ceiling))
        renewed = is_new | is_split
        return scene, changed(every_field(scene, renewed), opacity_logits=renewed | is_reset)


def _split(scene: Gaussians, rows: Bool[Array, " N"], moment: Moment) -> Gaussians:
    """Each of `rows` moves to a point drawn from itself, and shrinks."""
    draws = jax.random.normal(moment.key, scene.means.shape)
    means = scene.means + in_world_axes(scene, jnp.exp(scene.log_scales) * draws)
    return changed(
        scene,
        means=where_rows(rows, means, scene.means),
        log_scales=where_rows(rows, scene.log_scales - math.log(_SPLIT_SHRINK), scene.log_scales),
    )
