"""How closely training recovers a lens and a rolling shutter, starting from neither.

python benchmarks/lens_recovery.py
python benchmarks/lens_recovery.py --model fisheye

The photos show the inside of a box with blotched walls and a few things in it. Training gets their
true poses and noisy points, but an ideal lens whose focal length is 3% off, and no shutter.
"""

import argparse
import dataclasses
import time
from typing import Any

import jax
import numpy as np
from measure import print_table
from workloads import standard_recipe

import jax_splat as js

_HEIGHT, _WIDTH, _VIEWS = 120, 160, 32
# The focal length in pixels, and the distortion.
_LENSES = {"pinhole": (130, (-0.18, 0.05, 0.004, -0.003)), "fisheye": (75, (0.05, -0.02, 0.004, 0))}
_SHUTTER, _SHAKE = (0.03, 0.01, 0.0, 0.01, 0.04, -0.015), 0.008


def room(random: np.random.Generator, count: int = 4000) -> js.Gaussians:
    means = random.uniform(-1, 1, (count, 3))
    is_wall = np.arange(count) >= count // 10
    means = np.where(is_wall[:, None], 3 * means / np.abs(means).max(1, keepdims=True), 0.7 * means)
    scales = np.where(is_wall[:, None], 0.12, 0.04) * random.uniform(0.6, 1.4, (count, 3))
    quats, colors = random.normal(size=(count, 4)), random.uniform(0, 1, (count, 3))
    return js.Gaussians.from_activated(means, scales, quats, np.full(count, 0.9), colors)


def true_cameras(random: np.random.Generator, model: str) -> js.Camera:
    """Each photo's shutter is the camera's usual one, and a shake of its own."""
    eyes = random.normal(size=(_VIEWS, 3))
    eyes *= random.uniform(1.8, 2.4, (_VIEWS, 1)) / np.linalg.norm(eyes, axis=1, keepdims=True)
    targets, ups = (
        random.uniform(-0.6, 0.6, (_VIEWS, 3)),
        random.normal((0, -1, 0), 0.3, (_VIEWS, 3)),
    )
    size: dict[str, Any] = {"height": _HEIGHT, "width": _WIDTH}
    focal, distortion = _LENSES[model]
    return js.Camera.from_matrices(
        camera_from_world=js.Camera.look_at(
            eyes, targets, ups, fov_degrees=60, **size
        ).camera_from_world,
        intrinsics=(focal, 1.01 * focal, _WIDTH / 2 + 2, _HEIGHT / 2 - 1.5),
        model=model,
        distortion=distortion,
        shutter=random.normal(_SHUTTER, _SHAKE, (_VIEWS, 6)),
        **size,
    )


def misses(cameras: list[js.Camera], truths: js.Camera, points: jax.Array) -> np.ndarray:
    """In pixels, for each point that is in a picture."""
    distances = []
    for camera, truth in zip(cameras, truths, strict=True):
        got, wanted = (np.asarray(each.project(points)) for each in (camera, truth))
        is_seen = np.all((wanted >= 0) & (wanted <= (_WIDTH, _HEIGHT)), axis=1)
        distances.append(np.linalg.norm((got - wanted)[is_seen], axis=1))
    return np.concatenate(distances)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=_LENSES, default="pinhole")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--max-gaussians", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()

    random = np.random.default_rng(flags.seed)
    scene, truths = room(random), true_cameras(random, flags.model)
    draw, focal = jax.jit(js.render), 1.03 * _LENSES[flags.model][0]
    ideal = {"focal": (focal, focal), "center": (_WIDTH / 2, _HEIGHT / 2)}
    views = [
        js.io.View.from_arrays(
            dataclasses.replace(truth, **ideal, distortion=None, shutter=None),
            draw(scene, truth).image,
        )
        for truth in truths
    ]
    capture = js.io.Capture(views, random.normal(scene.means, 0.03), np.asarray(scene.colors))
    learned: dict[str, Any] = {"refine_lens": True, "refine_shutter": True}
    recipe = standard_recipe(flags.steps, flags.max_gaussians, degree=0, test_every=0, **learned)
    start = time.perf_counter()
    state = js.train.fit(capture, recipe, seed=flags.seed)
    print(f"{time.perf_counter() - start:.0f} s on {jax.devices()[0].device_kind}")

    rows = []
    refined = js.train.refined_lenses(capture, state.parameters, recipe)
    for name, each in (("at the start", capture), ("after training", refined)):
        distances = misses([view.camera for view in each.views], truths, scene.means)
        figures = distances.mean(), np.sqrt(np.mean(distances**2)), np.quantile(distances, 0.99)
        rows.append((name, [f"{figure:.3f}" for figure in figures]))
    print_table(["mean, pixels", "root mean square", "99th percentile"], rows)


if __name__ == "__main__":
    main()
