"""The interface of densification."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jax_splat import Gaussians, Probe
from jax_splat.train._ranges import check_shares

Statistics = Float[Array, "N S"]


class Moment(NamedTuple):
    """Where a run stands.

    Attributes:
        step: How many of `steps` are done.
        extent: The capture's size, in which lengths are measured.
        key: A random key, fresh for each call.
    """

    step: Int[Array, ""]
    steps: int
    extent: float
    key: PRNGKeyArray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Strategy(abc.ABC):
    """Decides which slots hold Gaussians. Its methods are pure, and keep every shape.

    A slot is free if its opacity logit is −30 or less.

    Attributes:
        start, stop: The shares of the run between which it refines.
        every: The share of the run from one refinement to the next.
    """

    start: float = 1 / 60
    stop: float = 5 / 6
    every: float = 1 / 300

    # How many numbers it keeps for each slot. If any, `after_step` gets the probe's gradient.
    statistics_size: ClassVar[int] = 0
    # Whether each refinement ends by putting the slots in spatial order.
    sorts_slots: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_shares(self, "start", "stop", "every")

    def is_due(self, step: Int[Array, ""], steps: int) -> Bool[Array, ""]:
        """Whether the scene is refined once `step` of the run's `steps` are done."""
        is_in_season = (step > int(self.start * steps)) & (step < int(self.stop * steps))
        return is_in_season & (step % self.interval(steps) == 0)

    def interval(self, steps: int) -> int:
        """The number of steps from one refinement to the next."""
        return max(1, round(self.every * steps))

    def penalty(self, scene: Gaussians, moment: Moment) -> Float[Array, ""]:
        """Returns a term that is added to the loss."""
        return jnp.float32(0)

    def after_step(
        self, scene: Gaussians, statistics: Statistics, probe: Probe | None, moment: Moment
    ) -> tuple[Gaussians, Statistics]:
        """Runs after every update, and returns the scene and the statistics.

        `probe` has a leading axis of views. It holds the gradient of each view's own loss, with
        lengths in halves of the image's width and height.
        """
        return scene, statistics

    @abc.abstractmethod
    def refine(
        self, scene: Gaussians, statistics: Statistics, room: Int[Array, ""], moment: Moment
    ) -> tuple[Gaussians, Gaussians]:
        """Grows, prunes or relocates one device's rows, into at most `room` more slots.

        Returns the scene, and for each of its fields a bool [N]: the rows whose optimiser state
        starts afresh. The statistics are cleared afterwards. Move rows with `jax.tree.map`, since
        the scene has a further leaf for each `PerGaussian` of a model.
        """


def with_screen_gradients(statistics: Float[Array, "N 2"], probe: Probe | None) -> Statistics:
    """Adds to each slot's sum of absolute screen gradients, and to the views that saw it."""
    assert probe is not None
    gradients = jnp.linalg.norm(probe.absolute_means, axis=-1)
    return statistics + jnp.sum(jnp.stack([gradients, probe.radii > 0], axis=-1), axis=0)
