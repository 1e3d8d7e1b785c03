"""What `Appearance` wins back on bonsai when each training photo is disturbed, and what it costs.

python benchmarks/appearance.py
python benchmarks/appearance.py --case appearance --downscale 8 --steps 1500 --max-gaussians 10000
"""

import argparse
import dataclasses
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from measure import print_table
from workloads import shared_folder, standard_recipe

import jax_splat as js

# Whether the training photos are disturbed, and whether an Appearance is learned.
_CASES = {"clean": (False, False), "disturbed": (True, False), "appearance": (True, True)}
_GAIN, _CAST = 0.3, 0.1  # Either way: of all channels, and of each.
_VIGNETTING = 0.1, 0.4  # The share of the light that the corners lose.


def disturbed(capture: js.io.Capture) -> js.io.Capture:
    """The held-out photos stay clean."""
    training = set(js.train.split_views(capture)[0])

    def one(seed: int, view: js.io.View) -> js.io.View:
        if view not in training:
            return view
        random, image = np.random.default_rng(seed), view.image()
        gains = (1 + random.uniform(-_GAIN, _GAIN)) * (1 + random.uniform(-_CAST, _CAST, 3))
        y, x = (np.arange(side) + 0.5 - side / 2 for side in image.shape[:2])
        squared = (x**2 + y[:, None] ** 2) / (x[0] ** 2 + y[0] ** 2)
        falloff = np.float32(1 - random.uniform(*_VIGNETTING) * squared)[..., None]
        image = np.uint8((image * falloff * np.float32(gains)).round().clip(0, 255))
        return js.io.View.from_arrays(view.camera, image, name=view.name)

    with ThreadPoolExecutor() as pool:
        views = tuple(pool.map(one, range(len(capture.views)), capture.views))
    return dataclasses.replace(capture, views=views)


def measure(
    capture: js.io.Capture, recipe: js.train.Recipe, model: js.train.Model | None
) -> dict[str, str]:
    marks = []
    state = js.train.fit(
        capture, recipe, model=model, report=lambda at: marks.append((at.step, time.perf_counter()))
    )
    # Over the second half, in which the scene is full.
    steps, seconds = np.diff(marks[len(marks) // 2 :], axis=0).T
    scores = list(js.train.evaluate(state.scene, capture, recipe, model=state.parameters.model))
    return {
        "raw PSNR": f"{statistics.fmean(score.psnr for score in scores):.2f}",
        "colour-corrected PSNR": f"{statistics.fmean(s.corrected_psnr for s in scores):.2f}",
        "step, ms": f"{1e3 * np.median(seconds / steps):.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=_CASES, help="by default all, one after another")
    parser.add_argument("--steps", type=int, default=7000)
    parser.add_argument("--max-gaussians", type=int, default=500_000)
    parser.add_argument("--downscale", type=float, default=1)
    flags = parser.parse_args()

    clean = js.io.load_capture(shared_folder("data/captures/bonsai"), downscale=flags.downscale)
    recipe = standard_recipe(flags.steps, flags.max_gaussians)
    spoiled = clean if flags.case == "clean" else disturbed(clean)
    appearance = js.train.Appearance(len(js.train.split_views(clean)[0]))
    print(jax.devices()[0].device_kind)
    columns = {}
    for name in [flags.case] if flags.case else _CASES:
        is_disturbed, is_learned = _CASES[name]
        capture, model = spoiled if is_disturbed else clean, appearance if is_learned else None
        columns[name] = measure(capture, recipe, model)
        print(name, columns[name], flush=True)
    print_table(list(columns), [(row, [c[row] for c in columns.values()]) for row in columns[name]])


if __name__ == "__main__":
    main()
