"""All that decides a run's result, as `run.json` keeps it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax_splat as js
from jax_splat.cli._flags import check_range, color_code, levels

_RANGES = {
    "steps": (1, 10**9),
    "max_gaussians": (1, 10**12),
    "downscale": (1, 16_384),
    "seed": (0, 2**32 - 1),
    "views_per_step": (1, 2**16),
    "degree": (0, 3),
    "test_every": (0, 10**9),
}
_STRATEGIES = {"mcmc": "Relocation", "clone-split": "CloneAndSplit"}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each field is a flag of `train`. The defaults are those for one GPU."""

    steps: int = 30_000
    max_gaussians: int = 1_000_000
    downscale: float = 1.0
    seed: int = 0
    init: str | None = None
    strategy: str = "mcmc"
    views_per_step: int = 1
    degree: int = 3
    test_every: int = 8
    background: str = "#000000"
    deterministic: bool = False
    antialias: bool = False
    refine_poses: bool = False
    refine_exposure: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            check_range(_flag(name), getattr(self, name), low, high)
        if self.test_every == 1:
            raise ValueError(
                "--test-every is 1, which holds out every photo: pass 0, or 2 or more."
            )
        if self.strategy not in _STRATEGIES:
            raise ValueError(f"--strategy is {self.strategy!r}: pass mcmc or clone-split.")
        color_code(self.background)

    def recipe(self, capture: "js.io.Capture") -> "js.train.Recipe":
        return js.train.Recipe(
            self.steps,
            self.max_gaussians,
            strategy=getattr(js.train, _STRATEGIES[self.strategy])(),
            degree=self.degree,
            views_per_step=self.views_per_step,
            test_every=self.test_every,
            background=tuple(levels(self.background).tolist()),
            refine_poses=self.refine_poses,
            refine_exposure=self.refine_exposure,
            options=js.Options(antialias=self.antialias, deterministic=self.deterministic),
        ).for_capture(capture)

    def conflict(self, given: Mapping[str, Any]) -> str | None:
        """How the run was started, if one of these flags says otherwise."""
        for name, value in given.items():
            if (own := getattr(self, name)) != value:
                is_off = own is None or own is False
                return f"without {_flag(name)}" if is_off else f"with {_flag(name)} {own}"
        return None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
