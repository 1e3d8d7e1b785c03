"""The reference and the kernels against what gsplat 1.5.3 drew, and its gradients."""

import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

RGB_PINHOLE = [
    "rgb",
    "harmonics1_antialias",
    "harmonics3",
    "inside",
    "off_centre",
    "opaque",
    "trained",
]
OUTPUT_KEYS = {"image": "image", "alpha": "alpha", "center": "depth"}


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
    options = js.Options(**{key: golden[key].item() for key in ("near", "far", "antialias")})
    view = scenes.View(*golden["alpha"].shape, options, golden["model"].item())
    cotangents = {ours: golden[f"cotangent_{key}"] for ours, key in OUTPUT_KEYS.items()}
    outputs = {ours: golden[key] for ours, key in OUTPUT_KEYS.items()}
    return inputs, view, cotangents, outputs, gradients


def draw_with_center_depth(inputs, view):
    """Centre depth is a picture whose colours are the Gaussians' depths, divided by alpha."""
    pose = inputs["camera_from_world"]
    depths = jnp.matmul(inputs["means"], pose[2, :3], precision="highest") + pose[2, 3]
    geometry = {name: value for name, value in inputs.items() if name not in ("base", "rest")}
    tinted = geometry | {"colors": jnp.tile(depths[:, None], 3), "background": jnp.zeros(3)}
    outputs = scenes.draw(inputs, view)
    divisor = jnp.where(outputs["alpha"] > 0, outputs["alpha"], 1)
    return outputs | {"center": scenes.draw(tinted, view)["image"][..., 0] / divisor}


@pytest.mark.parametrize("name", [*RGB_PINHOLE, "features7", "fisheye", "orthographic"])
def test_reference_matches_gsplat(shared, name):
    inputs, view, cotangents, outputs, gradients = load(shared, name)
    got = expected.render(inputs, view, cotangents, rounding=0)
    scenes.assert_close(got.outputs, outputs, 1e-5)
    scenes.assert_close({key: got.gradients[key] for key in gradients}, gradients, 3e-4)


@pytest.mark.parametrize("name", RGB_PINHOLE)
def test_render_matches_gsplat(shared, name):
    inputs, view, cotangents, outputs, gradients = load(shared, name)
    got_outputs, got_gradients = jax.jit(scenes.with_gradients, static_argnums=0)(
        lambda x: draw_with_center_depth(x, view), inputs, cotangents
    )
    scenes.assert_close(got_outputs, outputs, 1e-4)
    scenes.assert_close({key: got_gradients[key] for key in gradients}, gradients, 1e-3)
