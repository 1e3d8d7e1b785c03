"""All that decides a run's result, as `run.json` keeps it."""

import dataclasses
import os
from typing import Any

from jax_splat import Options
from jax_splat._base.arguments import argument, check_range
from jax_splat._base.colors import color_code, levels
from jax_splat.io import Capture
from jax_splat.train._densify.clone_and_split import CloneAndSplit
from jax_splat.train._densify.long_axis_split import LongAxisSplit
from jax_splat.train._densify.relocation import Relocation
from jax_splat.train._geometry_losses import check_depth_kind
from jax_splat.train._presets import Size, check_preset
from jax_splat.train._ranges import check_whole
from jax_splat.train._recipe import MAX_POSE_ERROR, Recipe

# For one GPU. A preset has steps, a budget and a strategy of its own.
DEFAULTS: dict[str, Any] = {
    "preset": None,
    "steps": 30_000,
    "max_gaussians": 1_000_000,
    "downscale": 1.0,
    "seed": 0,
    "init": None,
    "spz_ply_axes": False,
    "strategy": "mcmc",
    "views_per_step": 1,
    "degree": 3,
    "test_every": 8,
    "background": "#000000",
    "deterministic": False,
    "antialias": False,
    "refine_poses": False,
    "refine_exposure": False,
    "appearance": False,
    "undistort": True,
    "refine_lens": False,
    "refine_shutter": False,
    "pose_error": 0.5,
    "depth": None,
    "depth_unit": None,
    "surface": False,
    "footprint": "projected",
}
_SURFACE_FOOTPRINT = "ray"
_RANGES = {
    "steps": (1, 10**9),
    "max_gaussians": (1, 10**12),
    "downscale": (1, 16_384),
    "seed": (0, 2**32 - 1),
    "views_per_step": (1, 2**16),
    "degree": (0, 3),
    "test_every": (0, 10**9),
    "pose_error": (0, MAX_POSE_ERROR),
    "depth_unit": (1e-12, 1e12),
}
_STRATEGIES = {"mcmc": Relocation, "clone-split": CloneAndSplit, "long-axis": LongAxisSplit}
_PLAIN_STRATEGIES = "mcmc", "clone-split"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What `run` is to train. Each field is the flag of `jax-splat train` with that name.

    A new run chooses what is left at None, to suit the capture and the devices. A resumed run takes
    it from its folder. For a loss, strategy or optimiser of your own, override `recipe`.

    Attributes:
        downscale: Divides the photos' width and height.
        init: A scene file or a PLY point cloud to start from, in place of the capture's points.
        spz_ply_axes: The same as for `jax_splat.io.load`, which reads `init`.
        preset: "quick", "standard" or "best", as for `Recipe.preset`. By default "standard".
        strategy: "long-axis", "mcmc" or "clone-split". With one of the last two and no preset, the
            run follows the plain `Recipe()`.
        background: A CSS colour, such as "white" or "#203040".
        appearance: Learns an `Appearance` as the run's model. By default only for a video.
        undistort: False trains on the photos as they are. A new run does so if undistorting would
            lose part of them, or if it learns lenses or shutters.
        depth: Trains on the depth maps too, as "metric", "relative" or "disparity" ones.
        depth_unit: The same as for `jax_splat.io.load_capture`.
        surface: Also trains for a surface to take a mesh from.
        footprint: As in `Options`. By default that of `init`, or else the one that suits `surface`.
    """

    steps: int | None = None
    max_gaussians: int | None = None
    downscale: float | None = None
    seed: int | None = None
    init: str | os.PathLike[str] | None = None
    spz_ply_axes: bool | None = None
    strategy: str | None = None
    views_per_step: int | None = None
    degree: int | None = None
    test_every: int | None = None
    background: str | None = None
    deterministic: bool | None = None
    antialias: bool | None = None
    refine_poses: bool | None = None
    refine_exposure: bool | None = None
    appearance: bool | None = None
    undistort: bool | None = None
    refine_lens: bool | None = None
    refine_shutter: bool | None = None
    pose_error: float | None = None
    depth: str | None = None
    depth_unit: float | None = None
    surface: bool | None = None
    footprint: str | None = None
    preset: str | None = None

    def __post_init__(self) -> None:
        for name, value in given(self).items():
            object.__setattr__(self, name, _plain(name, value))
        if self.test_every == 1:
            raise ValueError(
                f"{argument('test_every')} is 1, which holds out every photo: pass 0, or 2 or more."
            )
        if self.preset is not None:
            check_preset(argument("preset"), self.preset)
        if self.depth is not None:
            check_depth_kind(argument("depth"), self.depth)
        if self.strategy not in (None, *_STRATEGIES):
            raise ValueError(
                f"{argument('strategy')} is {self.strategy!r}: pass {' or '.join(_STRATEGIES)}."
            )
        if self.footprint is not None:
            Options(footprint=self.footprint)  # Which checks it.
        if self.antialias and self.footprint not in (None, "projected"):
            raise ValueError(
                f"the {self.footprint} footprint has no antialiasing: leave "
                f"{argument('antialias')} out, or pass {argument('footprint', 'projected')}."
            )

    def recipe(self, capture: Capture) -> Recipe:
        """The recipe that these settings stand for, with defaults for what is left open."""
        own = values(self)
        return dataclasses.replace(
            Recipe() if own["preset"] is None else Recipe.preset(own["preset"]),
            **{name: value for name, value in given(self).items() if name in Size._fields},
            strategy=_STRATEGIES[own["strategy"]](),
            degree=own["degree"],
            views_per_step=own["views_per_step"],
            test_every=own["test_every"],
            background=tuple(levels(own["background"]).tolist()),
            refine_poses=own["refine_poses"],
            pose_error=own["pose_error"] if own["refine_poses"] else 0.0,
            refine_exposure=own["refine_exposure"],
            refine_lens=own["refine_lens"],
            refine_shutter=own["refine_shutter"],
            depth_maps=own["depth"],
            surface=own["surface"],
            options=Options(
                **{name: own[name] for name in ("antialias", "deterministic", "footprint")}
            ),
        ).for_capture(capture)


def given(settings: Settings) -> dict[str, Any]:
    """The fields that are not left open."""
    return {name: value for name in DEFAULTS if (value := getattr(settings, name)) is not None}


def values(settings: Settings) -> dict[str, Any]:
    """All fields, with defaults for those that are left open."""
    is_traced = settings.surface and not settings.antialias
    defaults = DEFAULTS | ({"footprint": _SURFACE_FOOTPRINT} if is_traced else {})
    if settings.strategy not in _PLAIN_STRATEGIES:
        defaults |= {"preset": "standard", "strategy": "long-axis"}
    return defaults | given(settings)


def conflict(started: Settings, wanted: Settings) -> str | None:
    """How a run was started, if `wanted` says otherwise."""
    for name, value in given(wanted).items():
        if (own := getattr(started, name)) != value:
            is_off = own is None or own is False
            return f"without {argument(name)}" if is_off else f"with {argument(name, own)}"
    return None


def _plain(name: str, value: Any) -> Any:
    """The one spelling of a value that JSON holds, and that a resumed run is compared with."""
    if name in _RANGES:
        check_range(name, value, *_RANGES[name])
        is_whole = name not in ("downscale", "pose_error", "depth_unit")
        return check_whole(name, value, 0) if is_whole else float(value)
    converters = {"init": os.path.abspath, "background": color_code}
    converters |= dict.fromkeys(("preset", "strategy", "depth", "footprint"), str)
    return converters.get(name, bool)(value)
