"""Chooses what the settings leave open, to suit the capture and the devices."""

import dataclasses
import math
import warnings
from pathlib import Path
from typing import Any, Literal

import jax
from jax.sharding import Mesh

import jax_splat as js
from jax_splat.train._data.split import split_views
from jax_splat.train._memory import check_memory
from jax_splat.train._presets import size_of
from jax_splat.train._recipe import Recipe
from jax_splat.train._run.settings import Settings, given, values

# For a run with no preset.
_ON_CPU = {"steps": 2000, "max_gaussians": 20_000}
# Photos are shrunk to the first of each pair if they are past the second.
_CPU_PIXELS = (200_000, 250_000)
_GPU_SIDE = (1600, 2000)
_LEAST_BUDGET = 1000


def chosen_settings(
    source: Path | js.io.Capture, wanted: Settings, mesh: Mesh | None
) -> tuple[Settings, js.io.Capture]:
    """The settings of a new run with nothing left open, and its capture at their size."""
    is_cpu = jax.default_backend() == "cpu"
    is_scene = wanted.init is not None and not js.io.is_point_cloud(wanted.init)
    header = None if wanted.init is None or not is_scene else js.io.info(wanted.init)
    chosen: dict[str, Any] = values(wanted) | (_ON_CPU if is_cpu else {})
    chosen["views_per_step"] = 1 if mesh is None else mesh.size
    chosen |= _drawing(wanted, header)
    # A video's exposure drifts.
    chosen["appearance"] = isinstance(source, Path) and js.io.is_from_video(source)
    chosen |= given(wanted)

    learns_lenses = chosen["refine_lens"] or chosen["refine_shutter"]
    usual = False if learns_lenses else "auto"
    undistort = usual if wanted.undistort is None else wanted.undistort
    capture = capture_at(source, chosen["downscale"], undistort, wanted.depth_unit)
    if wanted.undistort is None or not isinstance(source, Path):
        chosen["undistort"] = all(view.is_undistorted for view in capture.views)
    may_shrink = wanted.downscale is None and isinstance(source, Path)
    # More than once if the photos on disk were already smaller than their cameras say.
    while may_shrink and (excess := _excess(capture, is_cpu)) > 1:
        chosen["downscale"] = round(chosen["downscale"] * excess, 1)
        with warnings.catch_warnings(action="ignore"):  # They have been shown once.
            capture = capture_at(
                source, chosen["downscale"], chosen["undistort"], wanted.depth_unit
            )

    if chosen["preset"] is not None:
        size = size_of(chosen["preset"], split_views(capture, chosen["test_every"])[0])
        chosen |= size._asdict() | {k: v for k, v in given(wanted).items() if k in size._fields}
    if wanted.max_gaussians is None:
        budget = _budget(capture, dataclasses.replace(wanted, **chosen).recipe(capture), mesh)
        chosen["max_gaussians"] = max(budget, header.count if header else 0)
    return dataclasses.replace(wanted, **chosen), capture


def _drawing(wanted: Settings, header: js.io.SceneInfo | None) -> dict[str, Any]:
    """As the starting scene is marked, unless a setting rules that out."""
    if header is None or wanted.antialias:
        return {"footprint": values(wanted)["footprint"]}
    footprint = wanted.footprint or header.footprint
    return {"footprint": footprint, "antialias": header.antialias and footprint == "projected"}


def capture_at(
    source: Path | js.io.Capture,
    downscale: float | None,
    undistort: bool | Literal["auto"],
    depth_unit: float | None,
) -> js.io.Capture:
    """A capture that is loaded already keeps its size and its lenses."""
    if isinstance(source, Path):
        return js.io.load_capture(
            source, downscale=downscale or 1, undistort=undistort, depth_unit=depth_unit
        )
    return source


def _excess(capture: js.io.Capture, is_cpu: bool) -> float:
    """By how much the largest photo's sides should shrink."""
    sizes = [(view.camera.height, view.camera.width) for view in capture.views]
    if is_cpu:
        pixels = max(map(math.prod, sizes))
        return math.sqrt(pixels / _CPU_PIXELS[0]) if pixels > _CPU_PIXELS[1] else 1
    side = max(map(max, sizes))
    return side / _GPU_SIDE[0] if side > _GPU_SIDE[1] else 1


def _budget(capture: js.io.Capture, recipe: Recipe, mesh: Mesh | None) -> int:
    """The recipe's, or a round number below it that fits."""
    budget = recipe.max_gaussians
    while budget > _LEAST_BUDGET:
        try:
            sized = dataclasses.replace(recipe, max_gaussians=budget)
            check_memory(capture, sized, mesh=mesh)
        except ValueError:
            budget -= 10 ** (len(str(budget - 1)) - 1)
        else:
            break
    return budget
