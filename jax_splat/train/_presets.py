"""How many steps and Gaussians each preset takes, for a capture and a device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from jax_splat.io import View


class Size(NamedTuple):
    steps: int
    max_gaussians: int


# For a few hundred photos of `_PIXELS`.
_ON_GPU = {
    "quick": Size(12_000, 1_000_000),
    "standard": Size(26_000, 1_400_000),
    "best": Size(45_000, 2_000_000),
}
_ON_CPU = {"quick": Size(500, 10_000), "standard": Size(1000, 20_000), "best": Size(6000, 100_000)}
PRESETS = tuple(_ON_GPU)


def size_of(preset: str, views: Sequence[View] = ()) -> Size:
    return (_ON_CPU if jax.default_backend() == "cpu" else _ON_GPU)[preset]


def check_preset(name: str, preset: object) -> None:
    if preset not in PRESETS:
        raise ValueError(f"{name} is {preset!r}: pass {', '.join(PRESETS[:-1])} or {PRESETS[-1]}.")


class Unfitted(int):
    """A preset's number, which `Recipe.for_capture` replaces. A user's own is a plain int."""

    preset: str

    @classmethod
    def of(cls, preset: str, number: int) -> "Unfitted":
        own = cls(number)
        own.preset = preset
        return own
