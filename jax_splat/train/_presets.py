"""How many steps and Gaussians each preset takes, for a capture and a device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from jax_splat.io import View


class Size(NamedTuple):
    steps: int
    max_gaussians: int


class _Preset(NamedTuple):
    on_gpu: Size
    on_cpu: Size
    pixels_per_gaussian: int  # Of all photos.


_PRESETS = {
    "quick": _Preset(Size(9000, 800_000), Size(400, 10_000), 35),
    "standard": _Preset(Size(26_000, 1_400_000), Size(2000, 20_000), 22),
    "best": _Preset(Size(40_000, 1_800_000), Size(8000, 100_000), 16),
}
_LEAST = Size(400, 10_000)
# Fewer photos than this pin down fewer steps and Gaussians: more would only fit their noise.
_ENOUGH_ON_GPU, _ENOUGH_ON_CPU = 85, 30
# Photos with more pixels than this get fewer steps, by this power of the excess.
_USUAL_PIXELS, _STEPS_POWER = 500_000, 0.3


def size_of(name: str, views: Sequence[View] = ()) -> Size:
    """For the training views, or the most that any would get."""
    preset, is_cpu = _PRESETS[name], jax.default_backend() == "cpu"
    steps, budget = preset.on_cpu if is_cpu else preset.on_gpu
    if views:
        pixels = sum(view.camera.height * view.camera.width for view in views)
        share = min(1, len(views) / (_ENOUGH_ON_CPU if is_cpu else _ENOUGH_ON_GPU))
        steps *= share**1.5 / max(1, pixels / len(views) / _USUAL_PIXELS) ** _STEPS_POWER
        budget = min(budget, share**0.5 * pixels / preset.pixels_per_gaussian)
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
