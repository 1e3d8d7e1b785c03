"""`align`, and the scores of aligned photos."""

import dataclasses
import json

import jax
import numpy as np
import pytest
import staged
import tiny_capture

import jax_splat as js
from jax_splat.cli import main

SCENE = staged.blobs(80, scale=0.1)
TRUTH = jax.tree.map(lambda leaf: np.asarray(leaf[1]), staged.ring(2, height=48, width=60))
# About 4° and 5% of the distance.
TWIST = np.float32([0.15, 0.1, -0.1, -0.04, 0.04, 0.04])
EVERYWHERE = np.ones((48, 60), bool)
draw, moved = jax.jit(js.render), jax.jit(js.Camera.moved)


def photo_of(camera=TRUTH, **keywords):
    return np.array(draw(SCENE, camera, **keywords).image)


def miss(camera, truth=TRUTH):
    return np.abs(np.subtract(camera.camera_from_world, truth.camera_from_world)).max()


def align(photo, twist=TWIST, mask=EVERYWHERE):
    """One compilation serves most tests."""
    return js.train.align(SCENE, moved(TRUTH, twist), photo, mask=mask)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_pose_is_found_in_a_few_steps(sign):
    found = align(photo_of(), sign * TWIST)
    assert found.converged and found.steps <= 10
    assert miss(found.camera) < 3e-4
    assert found.loss < 1e-5


def test_a_camera_that_is_right_stays():
    found = align(photo_of(), 0 * TWIST)
    assert found.converged and found.steps == 1
    assert miss(found.camera) < 1e-6


def test_what_the_scene_lacks_hardly_pulls_and_under_a_mask_not_at_all():
    photo, mask = photo_of(), EVERYWHERE.copy()
    photo[12:24, 20:32] = 1
    assert miss(align(photo).camera) < 0.01
    photo[:, :3], mask[12:24, 20:32] = np.nan, False
    found = align(photo, mask=mask)
    assert found.converged and miss(found.camera) < 3e-4


@pytest.mark.parametrize("fault", ["facing away", "all masked", "not a number"])
def test_with_nothing_to_go_by_the_camera_stays_and_has_not_converged(fault):
    twist = np.float32([0, 0, 0, 0, 3, 0]) if fault == "facing away" else TWIST
    photo = photo_of() * (np.nan if fault == "not a number" else 1)
    found = align(photo, twist, EVERYWHERE & (fault != "all masked"))
    assert not found.converged
    assert miss(found.camera, moved(TRUTH, twist)) < 1e-6


def test_each_of_a_batch_stops_by_itself_or_at_the_limit():
    """With all that `render` takes, and an RGBA photo."""
    shutter = np.float32([0.05, 0, 0, 0, 0.03, 0])
    truth = dataclasses.replace(TRUTH, distortion=[-0.3, 0.1, 0.01, 0], shutter=shutter)
    matrices = np.float32([np.eye(4), np.eye(4) + 0.2 * np.eye(4, k=3)])
    how = {"motion": js.Motion(matrices, np.arange(80) % 2), "options": js.Options(blur=1.0)}
    out = jax.device_get(jax.jit(lambda: js.render(SCENE, truth, **how))())
    alpha = out.alpha[..., None]
    rgba = np.concatenate([out.image / np.maximum(alpha, 1e-6), alpha], axis=-1)

    def search(twist):
        start, photo = truth.moved(twist), np.uint8(np.rint(255 * rgba))
        return js.train.align(SCENE, start, photo, background=(1, 0.5, 0), max_steps=3, **how)

    found = jax.device_get(jax.jit(jax.vmap(search))(np.outer([0, 0.1, 2], TWIST)))
    assert found.converged.tolist() == [True, True, False]
    assert found.steps[0] == 1 and found.steps[2] == 3
    assert max(miss(found.camera[0]), miss(found.camera[1])) < 2e-3


@pytest.mark.parametrize(
    ("model", "degrees", "eye"), [("equirectangular", 180, 0.9), ("orthographic", 35, 4)]
)
def test_other_models_are_aligned(model, degrees, eye):
    truth = js.Camera.look_at(
        (0, 0, -eye), (0, 0, 0), (0, -1, 0), fov_degrees=degrees, height=24, width=48, model=model
    )
    # Nothing shows how far an orthographic camera stands.
    twist = TWIST * np.float32([0.5, 0.5, 0, 1, 1, 1])
    found = js.train.align(SCENE, moved(truth, twist), photo_of(truth))
    assert found.converged
    assert np.abs(photo_of(found.camera) - photo_of(truth)).mean() < 1e-4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"photo": np.zeros((48, 61, 3))}, r"photo \[48, 61, 3\]"),
        ({"photo": np.zeros((2, 48, 60, 3))}, "jax.vmap"),
        ({"photo": np.zeros((48, 60, 3), int)}, "uint8 or floats"),
        ({"mask": np.ones((48, 60))}, "pass bool"),
        ({"camera": js.stack([TRUTH] * 2)}, "jax.vmap"),
        ({"max_steps": 0}, "max_steps"),
    ],
)
def test_bad_arguments_are_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        js.train.align(SCENE, **{"camera": TRUTH, "photo": np.zeros((48, 60, 3))} | changes)


def test_eval_aligns_photos_whose_poses_are_off_and_says_so(tmp_path, capsys):
    """A scene that has drifted, as one does when its poses are refined. The photos are padded."""
    names, sizes = ["a.png", "b.png"], [(24, 32), (25, 31)]
    capture = tiny_capture.write(tmp_path / "capture", names=names, sizes=sizes)
    scene, shift = tiny_capture.blobs(), np.float32([0.1, -0.1, 0.05])
    js.io.save(tmp_path / "s.ply", dataclasses.replace(scene, means=scene.means + shift))
    command = ["eval", str(tmp_path / "s.ply"), str(capture), "--test-every", "0"]

    def printed(*flags):
        assert main([*command, *flags]) == 0
        return capsys.readouterr().out

    plain, aligned = (json.loads(printed("--json", flag)) for flag in ("--no-align", "--align"))
    assert not plain["aligned"] and plain["psnr"] < 25
    assert aligned["aligned"] and aligned["psnr"] > 55
    assert [photo["converged"] for photo in aligned["photos"]] == [True, True]
    assert "on 2 aligned training photos" in printed("--align")

    photos, recipe = js.io.load_capture(capture), js.train.Settings(test_every=0)
    scene = js.io.load_in_frame(tmp_path / "s.ply", photos)
    for score in js.train.evaluate(scene, photos, recipe.recipe(photos), align=True):
        found, given = score.alignment.camera, score.view.camera
        assert (found.height, found.width) == (given.height, given.width)
        np.testing.assert_allclose(found.position - given.position, shift, atol=5e-3)
