"""How near training comes to a surface that is known, in its mesh and in held-out depth.

python benchmarks/surfaces.py --jobs 8
python benchmarks/surfaces.py surface,footprint={ray,surfel},normal_weight={0.02,0.1} --jobs 4

A variant is a list of fields of `Recipe`, and of `footprint`, `views` and `seed`. Distances count
in the width of a pixel on the object.
"""

import argparse
import ast
import contextlib
import dataclasses
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import known_surface
import numpy as np
import trimesh
from scipy.spatial import KDTree
from workloads import standard_recipe

import jax_splat as js

# Pixels on a side, steps and Gaussians.
_SIZES = {"small": (96, 1500, 6000), "full": (256, 5000, 50_000)}
_VIEWS, _HELD_OUT = 40, 8
_VARIANTS = [
    "footprint=projected",
    *(f"surface,footprint={name}" for name in ("projected", "ray", "surfel")),
    "views=6",
    *(f"views=6,depth_maps={kind}" for kind in ("metric", "relative", "disparity")),
]
_SAMPLES, _NEAREST_TRIANGLES = 20_000, 8


def fields_of(variant: str) -> dict[str, Any]:
    fields = {"views": _VIEWS}
    for name, _, value in (part.partition("=") for part in variant.split(",")):
        with contextlib.suppress(ValueError):  # A bare word is text.
            value = ast.literal_eval(value or "True")
        fields[name] = value
    return fields


def as_monocular(capture: js.io.Capture, kind: str) -> js.io.Capture:
    """Each map with a scale and a shift of its own."""
    random, views = np.random.default_rng(0), []
    for view in capture.views:
        depth, (scale, shift) = view.depth(), random.uniform(0.2, 5, 2)
        values = 1 / np.maximum(depth, 1e-3) if kind == "disparity" else depth
        depth = np.where(depth > 0, scale * values + shift, 0)
        views.append(
            js.io.View.from_arrays(view.camera, view.image(), depth=depth, split=view.split)
        )
    return dataclasses.replace(capture, views=views)


def mesh_errors(mesh: js.mesh.Mesh) -> tuple[float, ...]:
    """Means: the distances to the truth, from it and outside it, and the angle between normals."""
    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    own, faces = trimesh.sample.sample_surface(shape, _SAMPLES, seed=0)
    cosines = np.sum(shape.face_normals[faces] * known_surface.normals(own), axis=1)
    true = known_surface.surface_points(_SAMPLES, seed=1)
    near = KDTree(shape.triangles_center).query(true, _NEAREST_TRIANGLES)[1].ravel()
    true = true.repeat(_NEAREST_TRIANGLES, axis=0)
    gaps = np.linalg.norm(
        trimesh.triangles.closest_point(shape.triangles[near], true) - true, axis=1
    )
    return (
        np.abs(known_surface.signed_distance(own)).mean(),
        np.nanmin(gaps.reshape(-1, _NEAREST_TRIANGLES), axis=1).mean(),
        known_surface.signed_distance(own).mean(),
        np.degrees(np.arccos(cosines.clip(-1, 1))).mean(),
    )


def measured(variant: str, capture: js.io.Capture, steps: int, count: int) -> str:
    fields, start = {"steps": steps, "max_gaussians": count} | fields_of(variant), time.monotonic()
    views, seed = fields.pop("views"), fields.pop("seed", 0)
    options = js.Options(footprint=fields.pop("footprint", "projected"))
    recipe = standard_recipe(options=options, **fields)
    is_exact = recipe.depth_maps in (None, "metric")
    given = capture if is_exact else as_monocular(capture, recipe.depth_maps)
    scene = js.train.fit(given, recipe, seed=seed).scene
    scores = list(js.train.evaluate(scene, capture, dataclasses.replace(recipe, depth_maps=None)))
    mesh = js.mesh.extract(scene, [view.camera for view in capture.views[:views]], options=options)
    *distances, angle = mesh_errors(mesh)
    pixel = known_surface.pixel_footprint(capture.views[0].camera.width)
    cells = [f"{distance / pixel:.3f}" for distance in distances] + [
        f"{angle:.1f}°",
        f"{statistics.fmean(score.depth_error for score in scores):.3%}",
        f"{statistics.fmean(score.psnr for score in scores):.2f}",
        f"{time.monotonic() - start:.0f}",
    ]
    return f"| {variant} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=_VARIANTS)
    parser.add_argument("--size", choices=_SIZES, help="by default small on a CPU, full on a GPU")
    parser.add_argument("--jobs", type=int, default=1, help="processes side by side")
    flags = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The processes share the GPU.
    device = jax.devices()[0]
    side, steps, count = _SIZES[flags.size or ("small" if device.platform == "cpu" else "full")]
    print(f"{device.device_kind}: {side}×{side}, {steps:,} steps, {count:,} Gaussians\n")
    print(
        "| | Mesh to truth | Truth to mesh | Outside | Normals | Held-out depth | PSNR | Seconds |"
    )
    print("|---" * 8 + "|", flush=True)
    captures, rows = {}, []
    with ProcessPoolExecutor(flags.jobs, multiprocessing.get_context("spawn")) as pool:
        for variant in flags.variants:
            if (views := fields_of(variant)["views"]) not in captures:
                captures[views] = known_surface.capture(views, side, held_out=_HELD_OUT)
            rows.append(pool.submit(measured, variant, captures[views], steps, count))
        for variant, row in zip(flags.variants, rows, strict=True):
            error = row.exception()
            print(f"| {variant} | {error!r} |" if error else row.result(), flush=True)


if __name__ == "__main__":
    main()
