"""Scores inside and outside 90° from the axis on kerry_park, whose fisheyes see about 210°.

python benchmarks/wide_fisheye.py --panorama kerry_park.png
python benchmarks/wide_fisheye.py --refine-lens
"""

import argparse
import dataclasses
import math
import statistics

import jax
import jax.numpy as jnp
import numpy as np
from measure import print_table
from PIL import Image
from workloads import shared_folder, standard_recipe

import jax_splat as js

_PANORAMA_HEIGHT = 512


def panorama(scene: js.Gaussians, camera: js.Camera, options: js.Options) -> Image.Image:
    height = _PANORAMA_HEIGHT
    focal, center = np.full(2, height / math.pi), (height, height / 2)
    sphere = js.Camera(
        camera.camera_from_world, focal, center, height, 2 * height, "equirectangular"
    )
    image = np.asarray(js.render(scene, sphere, options=options).image)
    return Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--max-gaussians", type=int, default=20_000)
    parser.add_argument("--refine-lens", action="store_true")
    parser.add_argument("--panorama", help="a file for the view from a held-out camera")
    flags = parser.parse_args()

    capture = js.io.load_capture(shared_folder("data/captures/kerry_park"), undistort=False)
    recipe = standard_recipe(flags.steps, flags.max_gaussians).for_capture(capture)
    recipe = dataclasses.replace(recipe, refine_lens=flags.refine_lens)
    state = js.train.fit(capture, recipe)
    refined = js.train.refined_lenses(capture, state.parameters, recipe)
    scores = list(js.train.evaluate(state.scene, refined, recipe))

    # By the capture's own lens, so that every run is scored on the same pixels.
    cameras = {view.name: view.camera for view in capture.views}
    psnrs: dict[str, list[float]] = {"whole circle": [], "inside 90°": [], "outside 90°": []}
    for score in scores:
        image, photo, mask = map(jnp.asarray, (score.image, score.photo, score.view.mask()))
        is_ahead = cameras[score.view.name].rays()[..., 2] > 0
        parts = mask, mask & is_ahead, mask & ~is_ahead
        for own, part in zip(psnrs.values(), parts, strict=True):
            own.append(float(js.train.psnr(image, photo, part)))
    print(jax.devices()[0].device_kind)
    print_table(list(psnrs), [("PSNR", [f"{statistics.fmean(x):.2f}" for x in psnrs.values()])])
    if flags.panorama:
        panorama(state.scene, scores[1].view.camera, recipe.render_options).save(flags.panorama)


if __name__ == "__main__":
    main()
