"""Chooses what the flags leave open, to suit the devices."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh

import jax_splat as js
from jax_splat.cli._settings import Settings

_ON_CPU = {"steps": 2000, "max_gaussians": 20_000}
# Photos are shrunk to the first of each pair if they are past the second.
_CPU_PIXELS = (200_000, 250_000)
_GPU_SIDE = (1600, 2000)
_LEAST_BUDGET = 1000


def chosen_settings(
    path: Path, given: Mapping[str, Any], mesh: Mesh | None
) -> tuple[Settings, js.io.Capture]:
    """The settings of a new run, and its capture at their size."""
    is_cpu = jax.default_backend() == "cpu"
    defaults: dict[str, Any] = {"views_per_step": 1 if mesh is None else mesh.size}
    defaults |= _ON_CPU if is_cpu else {}
    settings = Settings(**defaults | dict(given))
    capture = js.io.load_capture(path, downscale=settings.downscale)
    # More than once if the photos on disk were already smaller than their cameras say.
    while "downscale" not in given and (excess := _excess(capture, is_cpu)) > 1:
        settings = dataclasses.replace(settings, downscale=round(settings.downscale * excess, 1))
        with warnings.catch_warnings(action="ignore"):  # They have been shown once.
            capture = js.io.load_capture(path, downscale=settings.downscale)

    header = None if settings.init is None else js.io.info(settings.init)
    if header is not None and header.antialias:
        settings = dataclasses.replace(settings, antialias=True)
    if "max_gaussians" not in given:
        budget = max(_budget(capture, settings, mesh), header.count if header else 0)
        settings = dataclasses.replace(settings, max_gaussians=budget)
    return settings, capture


def _excess(capture: js.io.Capture, is_cpu: bool) -> float:
    """By how much the largest photo's sides should shrink."""
    sizes = [(view.camera.height, view.camera.width) for view in capture.views]
    if is_cpu:
        pixels = max(map(math.prod, sizes))
        return math.sqrt(pixels / _CPU_PIXELS[0]) if pixels > _CPU_PIXELS[1] else 1
    side = max(map(max, sizes))
    return side / _GPU_SIDE[0] if side > _GPU_SIDE[1] else 1


def _budget(capture: js.io.Capture, settings: Settings, mesh: Mesh | None) -> int:
    """The default, or a round number below it that fits."""
    recipe, budget = settings.recipe(capture), settings.max_gaussians
    while budget > _LEAST_BUDGET:
        try:
            sized = dataclasses.replace(recipe, max_gaussians=budget)
            js.train.check_memory(capture, sized, mesh=mesh)
        except ValueError:
            budget -= 10 ** (len(str(budget - 1)) - 1)
        else:
            break
    return budget
