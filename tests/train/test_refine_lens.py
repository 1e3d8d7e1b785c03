"""Training through true lenses, and learning them."""

import dataclasses
import json

import jax
import numpy as np
import pytest
import runs
import tiny_capture

import jax_splat as js
from jax_splat.cli import main
from jax_splat.train._lenses import lens_indices

SIZE = {"height": 24, "width": 32}
BLACK = np.zeros((24, 32, 3), np.uint8)


def cameras(intrinsics=(50, 50, 16, 12), **lens):
    poses = np.stack([tiny_capture.pose(index) for index in range(6)])
    return js.Camera.from_matrices(
        world_from_camera=poses, intrinsics=intrinsics, axes="opengl", **SIZE, **lens
    )


def test_a_lens_and_a_shutter_are_recovered_from_none():
    scene = tiny_capture.blobs().scaled(0.5)
    lens = {"distortion": (-0.3, 0, 0, 0), "shutter": (0, 0, 0, 0, 0.04, 0)}
    truths = cameras((52, 51, 16.5, 11.6), **lens)
    photos = np.asarray(jax.jit(jax.vmap(js.render, (None, 0)))(scene, truths).image)
    capture = js.io.Capture(map(js.io.View.from_arrays, cameras(), photos))
    # The scene is known, so that a few steps do. benchmarks/lens_recovery.py learns it too.
    still = dict.fromkeys(("means", "log_scales", "quats", "opacity_logits", "base"), 1e-12)
    recipe = js.train.Recipe(
        300,
        scene.count,
        strategy=js.train.CloneAndSplit(start=1, stop=1),
        rates=js.train.Rates(**still),
        test_every=6,
        refine_lens=True,
        refine_shutter=True,
    )
    state = js.train.fit(capture, recipe, start=scene)

    def miss(capture):
        project = jax.vmap(js.Camera.project, (0, None))
        got = project(js.stack(view.camera for view in capture.views), scene.means)
        return np.linalg.norm(got - project(truths, scene.means), axis=-1).mean(axis=1)

    # The first photo is held out, and has only what its camera's photos share.
    assert miss(capture).min() > 0.6
    assert miss(js.train.refined_lenses(capture, state.parameters, recipe)).max() < 0.2


def test_physical_cameras_differ_in_their_numbers_or_their_intrinsics():
    camera = cameras()[0]
    zoomed = dataclasses.replace(camera, focal=(60, 60))
    pairs = (camera, None), (zoomed, None), (camera, 7), (cameras()[1], None), (camera, 7)
    views = [js.io.View.from_arrays(each, BLACK, camera_id=number) for each, number in pairs]
    assert lens_indices(views) == [0, 1, 2, 0, 2]


@pytest.mark.parametrize(
    ("lens", "words"),
    [
        ({"model": "equirectangular"}, "no lens to learn"),
        ({"intrinsics": (50, 50, 1, 1)}, "corner"),
    ],
)
def test_a_lens_that_cannot_be_learned_is_refused(lens, words):
    capture = js.io.Capture(js.io.View.from_arrays(camera, BLACK) for camera in cameras(**lens))
    with pytest.raises(ValueError, match=words):
        js.train.fit(capture, js.train.Recipe(5, 50, refine_lens=True))


def test_a_wide_fisheye_trains_as_it_is_and_eval_takes_the_lens_from_the_run(tmp_path, capsys):
    capture, out = tiny_capture.write(tmp_path / "capture"), tmp_path / "out"
    header = json.loads((capture / "transforms.json").read_text())
    header |= {"camera_model": "OPENCV_FISHEYE", "fl_x": 8, "k1": 0.01}
    (capture / "transforms.json").write_text(json.dumps(header))
    flags = "--steps", 20, "--max-gaussians", 50, "--degree", 0, "--refine-lens"
    assert runs.train(capture, "-o", out, *flags) == 0
    assert "--refine-lens --no-undistort" in capsys.readouterr().out
    assert runs.train(capture, "-o", out, "--resume", "--undistort") == 1

    first, *others = json.loads((out / "cameras.json").read_text())
    # The photos were taken with a focal length of 40.
    assert first["fx"] > 8.2 and first["distortion"][0] != pytest.approx(0.01)
    assert all(other["distortion"] == first["distortion"] for other in others)
    halved = js.io.load_capture(capture, downscale=2, undistort=False)
    assert js.train.Recipe().for_capture(halved).options.radial
    camera = halved.with_lenses(out / "cameras.json").views[0].camera
    np.testing.assert_allclose(2 * camera.center, (first["cx"], first["cy"]))

    capsys.readouterr()
    assert main(["eval", str(out / "scene.ply"), str(capture), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["psnr"] == pytest.approx(runs.metrics(out)["psnr"])
