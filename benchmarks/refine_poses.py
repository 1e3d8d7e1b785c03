"""How much of the score that wrong poses cost is won back by refining them.

python benchmarks/refine_poses.py
python benchmarks/refine_poses.py --runs exact exact:0.5 disturbed disturbed:0 disturbed:0.5

Each training camera of bonsai is turned by 0.5° and shifted by 0.5% of the extent, in random
directions. A run is "exact" or "disturbed", and refines its poses if a `--pose-error` follows the
colon. All are scored on aligned held-out photos. They train side by side, and so compile at once.
"""

import argparse
import dataclasses
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import jax
import numpy as np
from measure import print_table
from workloads import shared_folder

import jax_splat as js

_DEGREES, _SHARE = 0.5, 0.005


def disturbed(capture: js.io.Capture, extent: float) -> js.io.Capture:
    training = js.train.split_views(capture)[0]
    twists = np.random.default_rng(0).normal(size=(len(training), 2, 3))
    twists /= np.linalg.norm(twists, axis=-1, keepdims=True)
    twists *= [[_SHARE * extent], [np.radians(_DEGREES)]]
    moved = jax.jit(js.Camera.moved)
    changed = {
        view: dataclasses.replace(view, camera=jax.device_get(moved(view.camera, twist.ravel())))
        for view, twist in zip(training, twists, strict=True)
    }
    return dataclasses.replace(capture, views=[changed.get(view, view) for view in capture.views])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", default=["exact", "disturbed:0.5"])
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--max-gaussians", type=int, default=500_000)
    parser.add_argument("--capture", default="bonsai")
    parser.add_argument("--downscale", type=float, default=1)
    flags = parser.parse_args()

    folder = shared_folder(f"data/captures/{flags.capture}")
    exact = js.io.load_capture(folder, downscale=flags.downscale)
    settings = js.train.Settings(steps=flags.steps, max_gaussians=flags.max_gaussians)
    plain = settings.recipe(exact)
    assert plain.extent is not None
    captures = {"exact": exact, "disturbed": disturbed(exact, plain.extent)}

    def trained(run: str) -> js.Gaussians:
        poses, _, error = run.partition(":")
        refining = {"refine_poses": True, "pose_error": float(error)} if error else {}
        recipe = dataclasses.replace(settings, **refining).recipe(exact)
        return js.train.fit(captures[poses], recipe).scene

    def row(run: str, scene: js.Gaussians) -> tuple[str, list[str]]:
        scores = list(js.train.evaluate(scene, exact, plain, align=True))
        found = [score.alignment for score in scores if score.alignment is not None]
        cells = [
            f"{fmean(score.psnr for score in scores):.2f}",
            f"{fmean(score.ssim for score in scores):.4f}",
            f"{sum(bool(each.converged) for each in found)} of {len(found)}",
            f"{fmean(int(each.steps) for each in found):.1f}",
        ]
        print(run, *cells, sep=", ", flush=True)
        return run, cells

    with ThreadPoolExecutor(len(flags.runs)) as pool:
        rows = list(map(row, flags.runs, pool.map(trained, flags.runs)))
    print(jax.devices()[0].device_kind)
    print_table(["aligned PSNR", "SSIM", "converged", "mean steps of align"], rows)


if __name__ == "__main__":
    main()
