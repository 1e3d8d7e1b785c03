"""`find_poses` and `jax-splat poses` with pycolmap itself."""

import re
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pose_inputs
import pytest
import runs
from PIL import Image
from pose_inputs import FOCAL, needs_extra, noise, room_photo, write_photos, write_video
from scipy.spatial.transform import Rotation

import jax_splat as js
from jax_splat.cli import main
from jax_splat.io._poses import _colmap, _stages

pytestmark = needs_extra

COUNT = 7


def assert_true_cameras(capture):
    """They are upright, and the first has +x on its right."""
    poses = np.array([view.camera.camera_from_world for view in capture.views], np.float64)
    world_from_true = Rotation.from_euler("Y", 28, degrees=True).as_matrix()
    expected = [world_from_true @ pose_inputs.rotation(index) for index in range(COUNT)]
    errors = Rotation.from_matrix(poses[:, :3, :3] @ expected).magnitude()
    assert np.degrees(errors).max() < 5
    np.testing.assert_allclose([view.camera.focal for view in capture.views], FOCAL, rtol=0.05)
    assert len(capture.points) > 100 and capture.point_colors.std() > 0.05


def test_photos_become_a_capture_and_are_not_written_to(tmp_path, capsys):
    photos = write_photos(tmp_path / "my photos", map(room_photo, range(COUNT)))
    tags = pose_inputs.exif(Orientation=6, FocalLengthIn35mmFilm=29)
    room_photo(3).transpose(Image.Transpose.ROTATE_90).save(photos / "3.jpg", exif=tags, quality=95)
    noise(0).save(photos / "logo.png")
    before = runs.contents(photos)
    assert main(["poses", str(photos), "-o", str(tmp_path / "new/capture")]) == 0
    out, err = capsys.readouterr()
    assert "Posed 7 of 8 photos, all but 'logo.png'," in out and not err
    assert runs.contents(photos) == before
    assert_true_cameras(js.io.load_capture(tmp_path / "new/capture"))
    assert not js.io.is_from_video(tmp_path / "new/capture")

    import pycolmap

    with pycolmap.Database.open(tmp_path / "new/capture/database.db") as database:
        camera = database.read_camera(database.read_image_with_name("3.jpg").camera_id)
    assert camera.focal_length == pytest.approx(29 / 43.27 * 280, rel=1e-3)


@pytest.fixture(scope="module")
def from_video(tmp_path_factory):
    """A capture that was matched as long videos are, and each stage's last progress."""
    folder, shown = tmp_path_factory.mktemp("video"), {}

    def watched(stage, arguments, work, count, _):
        return _colmap.run_colmap(
            stage, arguments, work, count, lambda *x: shown.update({stage: x})
        )

    video = write_video(folder / "walk.mp4", list(map(room_photo, range(COUNT))))
    with mock.patch.multiple(_stages, _ALL_PAIRS_OF_FRAMES=3, run_colmap=watched):
        return js.io.find_poses(video, folder / "capture", quiet=True), shown


def test_a_video_becomes_a_capture_and_each_stage_shows_progress(from_video):
    path, shown = from_video
    assert_true_cameras(js.io.load_capture(path))
    assert js.io.is_from_video(path)
    stages = ("features", "match_neighbors", "match_similar", "reconstruct")
    assert {stage: shown[stage][1] for stage in stages} == dict.fromkeys(stages, COUNT)


def test_a_focal_length_that_is_estimated_far_too_short_does_not_bend_the_scene(
    from_video, tmp_path
):
    program = """
import sys, zlib, pycolmap
sys.path.append(sys.argv[1])
from _colmap_worker import mapping

with pycolmap.Database.open("database.db") as database:
    cameras = database.read_all_cameras()
cameras[0].focal_length, cameras[0].has_prior_focal_length = 80, True
mapping._estimated = lambda: cameras
mapping._TRIAL_PICTURES = 6
assert len(mapping.reconstruct()["rotations"]) == 7
print(pycolmap.Reconstruction("mapped").camera(1).focal_length)
"""
    work = shutil.copytree(from_video[0], tmp_path / "work")
    command = [sys.executable, "-c", program, _colmap._COMMAND[-1]]
    focal = subprocess.run(command, cwd=work, capture_output=True, check=True).stdout
    assert float(focal) == pytest.approx(FOCAL, rel=0.05)


def test_photos_that_share_nothing_are_refused_with_advice(tmp_path):
    photos = write_photos(tmp_path / "photos", map(noise, range(3)))
    with pytest.raises(ValueError, match=r"only 0 of 3 photos .* Walk around the subject"):
        js.io.find_poses(photos, tmp_path / "capture", lens="fisheye", quiet=True)
    assert not (tmp_path / "capture/sparse").exists()


def test_turning_on_the_spot_is_refused(tmp_path):
    photos = write_photos(tmp_path / "photos", (room_photo(n, stands_at=0) for n in range(3)))
    with pytest.raises(ValueError, match="from one spot"):
        js.io.find_poses(photos, tmp_path / "capture", quiet=True)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("import os; print('noise\\n' * 99, flush=True); os.kill(os.getpid(), 9)", "memory"),
        ("raise RuntimeError('database is locked')", "RuntimeError: database is locked"),
    ],
)
def test_a_crash_gives_one_line_and_keeps_the_work(tmp_path, monkeypatch, capfd, program, cause):
    monkeypatch.setattr(_colmap, "_COMMAND", [sys.executable, "-c", program])
    photos = write_photos(tmp_path / "photos", map(noise, range(3)))
    assert main(["poses", str(photos), "-o", str(tmp_path / "out")]) == 1
    line = rf"jax-splat: error: pycolmap failed \(.*{cause}.*\): see (.*\.log)\. .*\n"
    assert re.fullmatch(line, capfd.readouterr().err)
    assert len(list(tmp_path.glob("out/.unfinished/images/*"))) == 3
