"""The programs in examples/."""

import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image, ImageSequence
from scipy import ndimage

ROOT = Path(__file__).resolve().parents[2]


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_fit_scene_predicts_views_that_it_has_not_seen():
    example = run("fit_scene.py")
    start, fitted, truth = (
        np.asarray(example["pictures"](example[name], example["held_out"]))
        for name in ("start", "fitted", "truth")
    )
    assert np.mean((fitted - truth) ** 2) < 1e-3 < 1e-2 < np.mean((start - truth) ** 2)


def test_fit_image_enlarges_better_than_linear_interpolation(tmp_path, monkeypatch):
    output = tmp_path / "flower.png"
    monkeypatch.setattr(sys, "argv", ["fit_image.py", str(output)])
    example = run("fit_image.py")
    with Image.open(output) as picture:
        _, large, truth = np.split(np.asarray(picture) / 255, 3, axis=1)
    assert large.shape[0] == 2.5 * example["small"].shape[0]
    linear = ndimage.zoom(np.asarray(example["small"]), (2.5, 2.5, 1), order=1)
    assert np.mean((large - truth) ** 2) < 0.5 * np.mean((linear - truth) ** 2)


def test_recover_camera_finds_the_pose_and_focal_length():
    pytest.importorskip("optimistix")
    found = run("recover_camera.py")["found"]
    eye = np.array([0.3, -0.2, -3])
    for camera, _ in found.values():
        world_from_camera = np.linalg.inv(camera.camera_from_world)
        np.testing.assert_allclose(world_from_camera[:3, 3], eye, atol=2e-3)
        np.testing.assert_allclose(world_from_camera[:3, 2], -eye / np.linalg.norm(eye), atol=1e-3)
        np.testing.assert_allclose(world_from_camera[1, 0], 0, atol=1e-3)
        np.testing.assert_allclose(camera.focal, 32 / np.tan(np.radians(30)), rtol=1e-3)
    assert found["Levenberg-Marquardt"][1] < found["BFGS"][1] < found["Adam"][1]


def test_render_orbit_writes_the_frames_that_single_calls_give(tmp_path, monkeypatch):
    output = tmp_path / "orbit.png"
    monkeypatch.setattr(sys, "argv", ["render_orbit.py", str(output)])
    example = run("render_orbit.py")
    with Image.open(output) as animation:
        frames = [np.asarray(frame) / 255 for frame in ImageSequence.Iterator(animation)]
    assert len(frames) == 36
    quarter_turn = jax.jit(example["frame"])(example["helix"](), np.pi / 2)
    assert np.abs(frames[9] - quarter_turn).mean() < 1e-3
    assert np.abs(frames[0] - quarter_turn).mean() > 1e-2


def main_of(name):
    return runpy.run_path(str(ROOT / "examples" / name))["main"]


def test_fit_moving_scene_beats_the_static_fit_by_5_db_at_unseen_times(tmp_path, optimized):
    static, moving = main_of("fit_moving_scene.py")(tmp_path / "out.png", steps=300)
    assert moving > static + 5 > 20


def test_fit_features_predicts_the_features_of_held_out_views(tmp_path, optimized):
    assert main_of("fit_features.py")(tmp_path / "out.png", steps=200) > 28


def test_recover_joints_finds_both_angles():
    np.testing.assert_allclose(np.degrees(run("recover_joints.py")["found"]), (-25, 50), atol=0.01)


def test_lift_masks_selects_the_green_ball(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lift_masks.py", str(tmp_path / "out.png")])
    example = run("lift_masks.py")
    is_green = example["scene"].colors[:, 1] > 0
    assert np.sum(example["selected"] != is_green) < 0.02 * np.sum(is_green)
    with Image.open(tmp_path / "out.png") as picture:
        _, alone, rest = (x.sum(axis=(0, 1)) for x in np.split(np.asarray(picture), 3, axis=1))
    assert alone[1] > 20 * (alone[0] + alone[2]) and rest[1] < 0.05 * alone[1]
