"""The reference and the kernels against what gsplat 1.5.3 drew, and its gradients."""

import expected
import numpy as np
import pytest
import scenes

import jax_splat as js

NAMES = [
    "rgb",
    "features7",
    "fisheye",
    "orthographic",
    "harmonics1_antialias",
    "harmonics3",
    "inside",
    "off_centre",
    "opaque",
    "trained",
    # These are from a dense float64 program of the formulas.
    *(f"ray/projected_{name}" for name in ("opencv", "fisheye", "shutter", "equirectangular")),
    *(f"ray/ray{name}" for name in ("", "_equirectangular", "_opencv_shutter", "_wide_fisheye")),
    "ray/surfel",
    "ray/surfel_fisheye",
]


def load(shared, name):
    """Returns inputs, view, cotangents, outputs and gradients."""
    with np.load(shared / "goldens" / f"{name}.npz") as archive:
        golden = dict(archive)
    inputs = {key[5:]: golden[key[5:]] for key in golden if key.startswith("grad_")}
    gradients = {key: golden[f"grad_{key}"] for key in inputs}
    for arrays in (inputs, gradients):
        if arrays["colors"].ndim == 3:
            harmonics = arrays.pop("colors")
            arrays.update(base=harmonics[:, 0], rest=harmonics[:, 1:])
    inputs.update(focal=golden["focal"], center=golden["center"])
    gradients["camera_from_world"][3] = 0  # gsplat inverts the whole matrix; we ignore this row.
    inputs.setdefault("background", np.zeros(3, np.float32))
    settings = golden.keys() & {"near", "far", "antialias", "radial", "footprint"}
    options = js.Options(**{key: golden[key].item() for key in settings})
    depth = "center" if options.footprint == "projected" else "surface"
    view = scenes.View(*golden["alpha"].shape, options, golden["model"].item(), depth)
    keys = {"image": "image", "alpha": "alpha", depth: "depth"}
    if "depth_variance" in golden:
        view, keys = view._replace(variance=True), keys | {f"{depth}_variance": "depth_variance"}
    cotangents = {ours: golden[f"cotangent_{key}"] for ours, key in keys.items()}
    outputs = {ours: golden[key] for ours, key in keys.items()}
    return inputs, view, cotangents, outputs, gradients


@pytest.mark.parametrize("name", NAMES)
def test_reference_matches_the_goldens(shared, name):
    inputs, view, cotangents, outputs, gradients = load(shared, name)
    got = expected.render(inputs, view, cotangents, rounding=0)
    scenes.assert_close(got.outputs, outputs, 1e-5)
    scenes.assert_close({key: got.gradients[key] for key in gradients}, gradients, 3e-4)


@pytest.mark.parametrize("name", NAMES)
def test_render_matches_the_goldens(shared, name):
    inputs, view, cotangents, outputs, gradients = load(shared, name)
    got_outputs, got_gradients = scenes.draw_with_gradients(inputs, view, cotangents)
    scenes.assert_close(got_outputs, outputs, 1e-4)
    scenes.assert_close({key: got_gradients[key] for key in gradients}, gradients, 1e-3)
