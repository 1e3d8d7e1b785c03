"""How many steps and Gaussians each preset takes, for a capture and a device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from jax_splat.io import View


class Size(NamedTuple):
    steps: int
    max_gaussians: int


class _Preset(NamedTuple):
    """More steps or Gaussians than few photos can pin down would only fit their noise."""

    on_gpu: Size
    on_cpu: Size
    steps_per_photo: int
    pixels_per_gaussian: int  # Of all photos.


_PRESETS = {
    "quick": _Preset(Size(12_000, 1_000_000), Size(400, 10_000), 100, 80),
    "standard": _Preset(Size(26_000, 1_400_000), Size(2000, 20_000), 200, 50),
    "best": _Preset(Size(45_000, 2_000_000), Size(8000, 100_000), 300, 40),
}
_LEAST = Size(400, 10_000)
# Photos with more pixels than this get fewer steps, by this power of the excess.
_USUAL_PIXELS, _STEPS_POWER = 500_000, 0.3


def size_of(name: str, views: Sequence[View] = ()) -> Size:
    """For the training views, or the most that any would get."""
    preset = _PRESETS[name]
    steps, budget = preset.on_cpu if jax.default_backend() == "cpu" else preset.on_gpu
    if views:
        pixels = sum(view.camera.height * view.camera.width for view in views)
        steps /= max(1, pixels / len(views) / _USUAL_PIXELS) ** _STEPS_POWER
        steps = min(steps, preset.steps_per_photo * len(views))
        budget = min(budget, pixels / preset.pixels_per_gaussian)
    return Size(
        *(int(float(f"{max(pair):.2g}")) for pair in zip((steps, budget), _LEAST, strict=True))
    )


def check_preset(name: str, preset: object) -> None:
    if preset not in tuple(_PRESETS):
        raise ValueError(f"{name} is {preset!r}: pass quick, standard or best.")


class Unfitted(int):
    """A preset's number, which `Recipe.for_capture` replaces. A user's own is a plain int."""

    preset: str

    @classmethod
    def of(cls, preset: str, number: int) -> "Unfitted":
        own = cls(number)
        own.preset = preset
        return own
