"""Training for a surface, and with each footprint."""

import dataclasses

import jax
import numpy as np
import pytest
import staged

import jax_splat as js
from jax_splat.train._run.defaults import chosen_settings


def test_the_two_losses_join_the_step_at_their_start_with_their_weights():
    options, cameras = js.Options(footprint="ray"), staged.ring(1)
    weights = {"variance_weight": 3, "normal_weight": 0.2, "surface_start": 0.5}
    recipe = js.train.Recipe(4, 12, degree=0, extent=4, options=options, surface=True, **weights)
    targets = js.train.Target(cameras, np.zeros((1, staged.HEIGHT, staged.WIDTH, 3), np.float32))
    target = jax.tree.map(lambda leaf: leaf[0], targets)

    @jax.jit
    def parts(scene):
        outputs = {"depth": "surface", "normal": True, "depth_variance": True}
        out = js.render(scene, target.camera, options=options, **outputs)
        losses = js.train.photometric_loss, js.train.depth_variance_loss, js.train.normal_loss
        return [loss(out, target) for loss in losses]

    recipe = dataclasses.replace(recipe, strategy=js.train.Relocation(start=1))
    state = js.train.init(staged.blobs(), recipe)
    for has_started in (False, False, True):
        photo, variance, normal = map(float, parts(state.scene))
        state, loss = staged.step(state, targets, recipe)
        assert min(variance, normal) > 1e-3
        assert float(loss) == pytest.approx(
            photo + has_started * (3 * variance + 0.2 * normal), rel=1e-5
        )


@pytest.mark.parametrize(
    ("marks", "settings", "wanted"),
    [
        (None, {}, ("projected", False)),
        (None, {"surface": True}, ("ray", False)),
        (None, {"surface": True, "antialias": True}, ("projected", True)),
        (None, {"surface": True, "footprint": "surfel"}, ("surfel", False)),
        ({"footprint": "surfel"}, {"surface": True}, ("surfel", False)),
        ({"footprint": "surfel"}, {"antialias": True}, ("projected", True)),
        ({"antialias": True}, {"surface": True}, ("projected", True)),
        ({"antialias": True}, {"footprint": "ray"}, ("ray", False)),
    ],
)
def test_the_footprint_is_the_given_one_then_the_first_scene_s(tmp_path, marks, settings, wanted):
    if marks is not None:
        js.io.save(tmp_path / "first.ply", staged.blobs(), **marks)
        settings = settings | {"init": tmp_path / "first.ply"}
    camera = js.Camera(np.eye(4), (9, 9), (6, 6), 12, 12)
    capture = js.io.Capture([js.io.View.from_arrays(camera, np.zeros((12, 12, 3)))], np.eye(3))
    settings, _ = chosen_settings(capture, js.train.Settings(max_gaussians=20, **settings), None)
    options = settings.recipe(capture).options
    assert (options.footprint, options.antialias) == wanted
