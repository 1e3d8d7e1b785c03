"""All that is fixed about a run."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jax_splat import Options, Rendering
from jax_splat._geometry.extent import extent_of, in_world_units
from jax_splat.io import Capture
from jax_splat.train._adam import Adam
from jax_splat.train._data.split import split_views
from jax_splat.train._densify.long_axis_split import LongAxisSplit
from jax_splat.train._densify.relocation import Relocation
from jax_splat.train._densify.strategy import Strategy
from jax_splat.train._geometry_losses import (
    DEPTH_KINDS,
    check_depth_kind,
    depth_loss,
    depth_variance_loss,
    normal_loss,
)
from jax_splat.train._losses import photometric_loss
from jax_splat.train._presets import Size, Unfitted, check_preset, size_of
from jax_splat.train._ranges import check_fields, check_shares, check_whole
from jax_splat.train._target import Target

# Steps are counted in int32.
_MAX_STEPS = 10**9
MAX_POSE_ERROR = 45


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rates:
    """Adam's first learning rates for 30,000 steps of one view. Other runs scale them.

    Over the run, the rate of `means` falls to a hundredth, and the others fall as `Adam` says.

    Attributes:
        means: The rate of the positions, in extents.
        base, rest: The rates of the spherical harmonics. Plain colours take `base`.
        poses: The rate of the pose corrections, in radians and extents.
        lenses: The rate of the lenses, in units of the distance from an image's centre to a corner.
        shutters: The rate of each photo's own part of its shutter, in radians and extents.
        model: The rate of all of a `Model`'s arrays.
    """

    means: float = 1.6e-4
    log_scales: float = 5e-3
    quats: float = 1.5e-3
    opacity_logits: float = 5e-2
    base: float = 2.5e-3
    rest: float = 3e-4
    poses: float = 2e-5
    exposures: float = 1e-3
    model: float = 1e-3
    lenses: float = 2e-4
    shutters: float = 5e-5

    def __post_init__(self) -> None:
        check_fields(self, *(field.name for field in dataclasses.fields(Rates)))


# All that the presets share. They differ in their steps and budgets.
_PRESET_METHOD: dict[str, Any] = {
    "strategy": LongAxisSplit(),
    "rates": Rates(
        means=1.07e-4,
        log_scales=7.5e-3,
        quats=1.9e-3,
        opacity_logits=2.9e-2,
        base=1.6e-3,
        rest=5e-4,
    ),
    "adam": Adam(
        first_decay=0.93, second_decay=0.996, last_rate=0.27, hold=2.8, degree_every=0.02, lean=True
    ),
    "backdrop": 2000,
    "sparse_start": True,
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to train. It is hashable: close over it, or pass it as a static argument.

    `Recipe()` is the plain MCMC recipe. `Recipe.preset` gives ones that train in far fewer steps.

    Attributes:
        steps: The length of the run. Every schedule stretches to fit.
        max_gaussians: The budget, which is the number of slots.
        degree: The degree of the spherical harmonics. Training adds one degree at a time.
        views_per_step: How many photos `fit` gives each step. `rates` grow with its root.
        test_every: `fit` holds out every so many photos, unless the capture has its own split.
            With 0 it trains on all.
        extent: The size of the capture, in which all lengths of the recipe are measured, the
            options' `near` and `far` too. `for_capture` fills it in.
        background: The colour behind the scene. Photos with transparent pixels get a random one in
            each step instead, so that the scene learns their alpha, unless `random_background` is
            false.
        refine_poses, refine_exposure: Learns a rigid motion, or a gain and a bias, for each photo.
        pose_error: About how far off the poses are, in degrees, which sets the lengths of their
            steps. With 0, or with an `optimizer`, they are optimised like the rest.
        refine_lens: Learns the focal length, centre and distortion of each physical camera.
        refine_shutter: Learns how the camera moved while it read each photo.
        loss: The loss of one view.
        depth, normal, depth_variance: Outputs of `render` that the loss needs.
        depth_maps: Also trains on the views' depth maps, as this `kind` of `depth_loss`. The points
            of "metric" ones join the first scene.
        depth_weight: The weight of that loss.
        surface: Adds `depth_variance_loss` and `normal_loss`, for a scene to take a mesh from.
        variance_weight, normal_weight: The weights of those two losses.
        surface_start: The share of the run after which they count.
        thickness_weight: The weight of the Gaussians' mean least scale, in extents, which `surface`
            also adds to the loss.
        optimizer: An optax optimiser for `Parameters` less the model. It replaces Adam and `rates`.
        model_optimizer: An optax optimiser for a `Model`'s float arrays. It replaces Adam and
            `rates.model`.
        adam: The settings of the default optimiser, other than its first learning rates.
        backdrop: How many Gaussians of the first scene stand far behind the capture's points, in
            the colours of the photos. They become the sky. Transparent photos give none.
        sparse_start: A capture with no points starts from at most 2,000 random ones, unless its
            first training photo has transparent pixels.
    """

    steps: int = 30_000
    max_gaussians: int = 1_000_000
    _: dataclasses.KW_ONLY
    strategy: Strategy = Relocation()  # noqa: RUF009  It is frozen.
    degree: int = 3
    views_per_step: int = 1
    test_every: int = 8
    extent: float | None = None
    background: tuple[float, float, float] = (0.0, 0.0, 0.0)
    random_background: bool = True
    refine_poses: bool = False
    pose_error: float = 0.0
    refine_exposure: bool = False
    refine_lens: bool = False
    refine_shutter: bool = False
    options: Options = Options()  # noqa: RUF009
    loss: Callable[[Rendering, Target], Float[Array, ""]] = photometric_loss
    depth: str | None = None
    normal: bool = False
    rates: Rates = Rates()
    optimizer: optax.GradientTransformation | None = None
    model_optimizer: optax.GradientTransformation | None = None
    depth_maps: str | None = None
    depth_weight: float = 1.0
    depth_variance: bool = False
    surface: bool = False
    variance_weight: float = 0.5
    normal_weight: float = 0.05
    thickness_weight: float = 100.0
    surface_start: float = 0.25
    adam: Adam = Adam()  # noqa: RUF009
    backdrop: int = 0
    sparse_start: bool = False

    @classmethod
    def preset(cls, name: str) -> Self:
        """The recipe of `jax-splat train --preset`, for "quick", "standard" or "best".

        Its `steps` and `max_gaussians` suit the device, and `for_capture` fits them to a capture,
        as `fit` does. Those that you set with `dataclasses.replace` are kept.
        """
        check_preset("the preset", name)
        steps, budget = (Unfitted.of(name, number) for number in size_of(name))
        return cls(steps, budget, **_PRESET_METHOD)

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1, _MAX_STEPS)
        check_whole("max_gaussians", self.max_gaussians, 1)
        check_whole("degree", self.degree, 0, 3)
        check_whole("views_per_step", self.views_per_step, 1)
        check_whole("backdrop", self.backdrop, 0)
        check_whole("test_every", self.test_every, 0)
        check_fields(self, "pose_error", high=MAX_POSE_ERROR)
        check_fields(self, "depth_weight", "variance_weight", "normal_weight", "thickness_weight")
        check_shares(self, "surface_start")
        if self.depth_maps is not None:
            check_depth_kind("depth_maps", self.depth_maps)
        if self.depth in DEPTH_KINDS:
            raise ValueError(f"depth is {self.depth!r}, and says what to draw: pass depth_maps.")
        if self.depth == "median" and (self.surface or self.depth_variance):
            raise ValueError(
                'a "median" depth has no variance: leave depth out, or pass "surface".'
            )
        if self.test_every == 1:
            raise ValueError("test_every is 1, which holds out every photo: pass 0, or 2 or more.")
        if self.extent is not None and not 0 < self.extent < math.inf:
            raise ValueError(f"extent is {self.extent}: pass a finite length above 0.")
        self._check_parts()
        background = tuple(map(float, self.background))
        if len(background) != 3 or not all(map(math.isfinite, background)):
            raise ValueError(f"background is {self.background}: pass three finite numbers.")
        object.__setattr__(self, "background", background)

    def _check_parts(self) -> None:
        def is_optimizer(value: object) -> bool:
            return value is None or all(hasattr(value, method) for method in ("init", "update"))

        an_optimizer = "an optax optimiser, such as optax.adam(1e-3)"
        for name, is_right, wanted in (
            ("strategy", isinstance(self.strategy, Strategy), "a Strategy, such as Relocation()"),
            ("options", isinstance(self.options, Options), "a jax_splat.Options"),
            ("rates", isinstance(self.rates, Rates), "a Rates, such as Rates(means=1e-4)"),
            ("adam", isinstance(self.adam, Adam), "an Adam, such as Adam(lean=True)"),
            ("loss", callable(self.loss), "a function of a Rendering and a Target"),
            ("optimizer", is_optimizer(self.optimizer), an_optimizer),
            ("model_optimizer", is_optimizer(self.model_optimizer), an_optimizer),
        ):
            if not is_right:
                raise TypeError(f"{name} is {getattr(self, name)!r}: pass {wanted}.")

    def for_capture(self, capture: Capture) -> "Recipe":
        """This recipe, with the capture's extent unless it has one, and radial if need be.

        A preset's steps and budget are fitted to the capture's photos.
        """
        recipe = self
        for name in Size._fields:
            if isinstance(number := getattr(self, name), Unfitted):
                size = size_of(number.preset, split_views(capture, self.test_every)[0])
                recipe = dataclasses.replace(recipe, **{name: getattr(size, name)})
        if capture.needs_radial and not self.options.radial:
            options = dataclasses.replace(self.options, radial=True)
            recipe = dataclasses.replace(recipe, options=options)
        if recipe.extent:
            return recipe
        cameras = [view.camera for view in capture.views]
        return dataclasses.replace(recipe, extent=extent_of(cameras, capture.points))

    @property
    def render_options(self) -> Options:
        """`options`, with `near` and `far` in the units of the world."""
        return in_world_units(self.options, required_extent(self))


def outputs_of(recipe: Recipe) -> dict[str, Any]:
    """The keywords of `render` for what the losses need."""
    variance = bool(recipe.depth_variance or recipe.surface)
    depth = recipe.depth or ("surface" if recipe.depth_maps or variance else None)
    return {
        "depth": depth,
        "normal": recipe.normal or bool(recipe.surface),
        "depth_variance": variance,
    }


def view_loss(
    rendering: Rendering, target: Target, step: Int[Array, ""], recipe: Recipe
) -> Float[Array, ""]:
    loss = recipe.loss(rendering, target)
    if recipe.depth_maps is not None:
        loss += recipe.depth_weight * depth_loss(rendering, target, kind=recipe.depth_maps)
    if recipe.surface:
        added = recipe.variance_weight * depth_variance_loss(rendering, target)
        added += recipe.normal_weight * normal_loss(rendering, target, options=recipe.options)
        loss += added * (step >= int(recipe.surface_start * recipe.steps))
    return loss


def in_world_twists(twists: Float[Array, "*V 6"], recipe: Recipe) -> Float[Array, "*V 6"]:
    """For twists whose lengths count in extents."""
    return twists * jnp.array([required_extent(recipe)] * 3 + [1] * 3, jnp.float32)


def required_extent(recipe: Recipe) -> float:
    if recipe.extent is None:
        raise ValueError(
            "the recipe has no extent: use recipe.for_capture(capture), or pass extent=, which is "
            "about how far the cameras stand from their middle."
        )
    return recipe.extent
