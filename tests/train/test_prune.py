"""`js.train.prune`, and `jax-splat convert --keep`."""

import dataclasses
import re

import jax
import numpy as np
import pytest
import tiny_capture

import jax_splat as js
from jax_splat.cli import main
from jax_splat.train import _prune

FRONT = js.Camera.look_at((0, 0, -3), (0, 0, 0), (0, -1, 0), fov_degrees=40, height=24, width=32)


def balls(*rows):
    """Each row is x, y, z, size and opacity."""
    rows = np.array(rows, np.float32)
    scales, ones = np.repeat(rows[:, 3:4], 3, axis=1), np.ones((len(rows), 4))
    return js.Gaussians.from_activated(rows[:, :3], scales, ones, rows[:, 4], ones[:, :3])


def test_the_seen_are_kept_before_the_opaque_and_the_psnr_is_that_of_the_pictures():
    unseen, left, right = (0, 0, -9, 0.1), (-0.8, 0, 0, 0.15, 0.3), (0.8, 0, 0, 0.1, 0.3)
    scene = balls((*unseen, 0.5), right, (*unseen, 0.9), left, (np.nan, 0, 0, 0.1, 0.1))
    # The smaller pictures are padded, and the padding must not count.
    cameras = [FRONT, dataclasses.replace(FRONT, width=27), dataclasses.replace(FRONT, height=23)]
    for keep, rows in ((0.01, [3]), (0.6, [1, 2, 3]), (1, range(5))):
        assert js.train.prune(scene, keep, FRONT).rows.tolist() == list(rows)
    pruned = js.train.prune(scene, 0.2, cameras)
    np.testing.assert_array_equal(pruned.scene.means, scene.means[3:4])
    errors = (js.render(scene, FRONT).image - js.render(scene[3:4], FRONT).image) ** 2
    errors = np.concatenate([np.ravel(errors[: c.height, : c.width]) for c in cameras])
    assert pruned.psnr == pytest.approx(-10 * np.log10(errors.mean()), abs=1e-3)


@pytest.mark.parametrize("parts", [None, [0, 1, 2]])
def test_a_motion_decides_what_is_seen(parts):
    scene = balls((0, 0, 0, 0.1, 0.9), (0, 0, -9, 0.1, 0.5), (0, 0, -9, 0.1, 0.9))
    matrices = np.tile(np.eye(4), (3, 1, 1))
    matrices[:, 2, 3] = -9, 9, 0
    pruned = js.train.prune(scene, 0.3, FRONT, motion=js.Motion(matrices, parts))
    assert pruned.rows.tolist() == [1] and pruned.psnr == pytest.approx(100)


def test_views_from_all_around_keep_every_side_and_drop_the_inside(monkeypatch):
    for name, value in {"_SIDE": 24, "_CHOOSING_VIEWS": 8, "_SCORING_VIEWS": 3}.items():
        monkeypatch.setattr(_prune, name, value)
    shell = [(*mean, 0.8, 0.9) for mean in np.concatenate([np.eye(3), -np.eye(3)])]
    scene = js.transform(balls((0, 0, 0, 0.3, 0.99), *shell), scale=1e-4)
    pruned = js.train.prune(scene, 6 / 7)
    assert pruned.rows.tolist() == [1, 2, 3, 4, 5, 6] and 30 < pruned.psnr < 100


@pytest.mark.parametrize(
    ("keep", "views", "cause"),
    [
        (0, FRONT, "above 0"),
        (np.nan, FRONT, "above 0"),
        (0.5, [], "views is empty"),
        (0.5, js.stack([FRONT.moved(np.array([0, 0, 9.0, 0, 0, 0]))]), "no view sees"),
    ],
)
def test_prune_refuses(keep, views, cause):
    with pytest.raises(ValueError, match=cause):
        js.train.prune(balls(*5 * [(0, 0, 0, 0.1, 0.5)]), keep, views)


def test_convert_keeps_what_a_distant_capture_sees_in_the_file_s_own_frame(tmp_path, capsys):
    origin, blobs = np.array([4e6, 0, 0]), tiny_capture.blobs()
    capture = tiny_capture.write(tmp_path / "capture", origin=origin)
    scene = js.concatenate([js.transform(blobs, translation=(0, 50, 0)), blobs])
    scene = js.transform(scene, translation=(0, 0, -20))
    source, output = tmp_path / "in.ply", tmp_path / "out.ply"
    js.io.save(source, scene, offset=np.add(origin, (0, 0, 20)))
    flags = ["--keep", "0.5", "--capture", str(capture)]
    assert main(["convert", str(source), str(output), *flags]) == 0
    assert re.search(r"Kept 30 of 60 Gaussians: PSNR 100\.00 dB", capsys.readouterr().out)
    jax.tree.map(np.testing.assert_array_equal, js.io.load(output), js.io.load(source)[30:])
    np.testing.assert_array_equal(js.io.info(output).offset, js.io.info(source).offset)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--keep 30", "--keep is 30.0: pass a number from 0 to 1"),
        ("--capture photos", "goes with --keep"),
        ("--keep 0.3 --downscale 2", "goes with --capture"),
    ],
)
def test_convert_refuses_before_it_reads(flags, cause, capsys):
    assert main(["convert", "in.ply", "out.ply", *flags.split()]) == 1
    assert cause in capsys.readouterr().err
