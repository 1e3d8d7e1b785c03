"""Training for a surface, and with each footprint."""

import dataclasses

import jax
import numpy as np
import pytest
import staged

import jax_splat as js
from jax_splat.train._run.defaults import chosen_settings

BLACK = np.zeros((1, staged.HEIGHT, staged.WIDTH, 3), np.float32)


def test_steps_flatten_the_gaussians_and_add_the_two_losses_from_their_start():
    weights = {"variance_weight": 3, "normal_weight": 0.2, "surface_start": 0.5}
    recipe = js.train.Recipe(4, 12, degree=0, extent=4, surface=True, **weights)
    targets = js.train.Target(staged.ring(1), BLACK)
    target = jax.tree.map(lambda leaf: leaf[0], targets)

    @jax.jit
    def parts(scene):
        outputs = {"depth": "surface", "normal": True, "depth_variance": True}
        out = js.render(scene, target.camera, **outputs)
        losses = js.train.photometric_loss, js.train.depth_variance_loss, js.train.normal_loss
        return [loss(out, target) for loss in losses]

    recipe = dataclasses.replace(recipe, strategy=js.train.Relocation(start=1))
    state = js.train.init(staged.blobs(), recipe)
    for has_started in (False, False, True):
        thickness = np.min(state.scene.log_scales, axis=1)
        photo, variance, normal = map(float, parts(state.scene))
        state, loss = staged.step(state, targets, recipe)
        assert min(variance, normal) > 1e-3
        assert float(loss) == pytest.approx(
            photo + has_started * (3 * variance + 0.2 * normal), rel=1e-5
        )
        assert (np.min(state.scene.log_scales, axis=1) < thickness).all()


def test_a_step_on_all_devices_can_trace_rays_through_a_lens_that_is_learned():
    learned = {"refine_poses": True, "pose_error": 0.5, "refine_lens": True}
    options = js.Options(footprint="ray")
    recipe = js.train.Recipe(4, 16, degree=0, extent=4, options=options, surface=True, **learned)
    mesh = jax.make_mesh((4,), ("slots",), devices=jax.devices("cpu"))
    targets = js.train.Target(staged.ring(1), BLACK, index=np.zeros(1, np.int32))

    def loss():
        state = js.train.init(staged.blobs(), recipe, photos=1, mesh=mesh)
        return js.train.step(state, targets, recipe)[1]

    assert jax.eval_shape(loss).shape == ()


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
