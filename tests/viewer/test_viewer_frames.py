"""Frames, their sizes, the copy they are drawn from, and viewpoints. None of it needs viser."""

import dataclasses
import math
import threading

import equinox as eqx
import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from scipy.spatial.transform import Rotation
from viewer_scene import BACKGROUND, FOV_DEGREES, blobs, camera, rendering, write_capture

import jax_splat as js
from jax_splat.viewer import _snapshot
from jax_splat.viewer._frames import MODES, SIZES, FrameRequest, Programs, Style
from jax_splat.viewer._resolution import AdaptiveResolution
from jax_splat.viewer._scene_controls import SceneControls
from jax_splat.viewer._snapshot import Snapshot

VIEW = camera(0, 320, 200)


def request(mode="Colour", width=320, height=200):
    return FrameRequest(
        np.asarray(VIEW.camera_from_world), math.radians(FOV_DEGREES), width, height, mode
    )


@pytest.fixture(scope="module")
def programs():
    compiled = threading.Semaphore(0)
    programs = Programs(blobs(), Style.checked(BACKGROUND, js.Options()), compiled.release)
    assert all(compiled.acquire(timeout=300) for _ in range(len(SIZES) * len(MODES)))
    yield programs
    programs.stop()


def test_no_size_shape_or_mode_compiles_after_start_up(programs, caplog):
    scene = blobs()
    with jax.log_compiles():
        for mode in MODES:
            for width, height in [(1, 1), (333, 217), (500, 790), (1900, 20), (9000, 5000)]:
                wanted = request(mode, width, height)
                assert programs.largest_ready(wanted.level, wanted) == wanted.level
                frame = programs.draw(scene, wanted, wanted.level)
                assert frame.shape[0] >= min(height, 1600) and frame.shape[1] >= min(width, 2560)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


def test_normals_are_red_to_the_right_green_upwards_and_blue_to_the_viewer(programs):
    # Four discs in a row, before a camera at the origin that has x to its right and y down.
    facing = {
        "the viewer": ((0, 0, -1), (0.5, 0.5, 1)),
        "right": ((0.6, 0, -0.8), (0.8, 0.5, 0.9)),
        "up": ((0, -0.6, -0.8), (0.5, 0.8, 0.9)),
        "left and down": ((-0.48, 0.6, -0.64), (0.26, 0.2, 0.82)),
    }
    normals, colors = zip(*facing.values(), strict=True)
    quats = [Rotation.align_vectors(n, (0, 0, 1))[0].as_quat(scalar_first=True) for n in normals]
    means = np.array([[x, 0, 4] for x in (-1.5, -0.5, 0.5, 1.5)])
    scales = np.tile([0.2, 0.2, 1e-4], (4, 1))
    discs = js.Gaussians.from_activated(means, scales, np.array(quats), np.ones(4), np.ones((4, 3)))
    # A focal length of 200 pixels puts them 50 apart.
    frame = programs.draw(discs, FrameRequest(np.eye(4), 2 * math.atan(0.5), 320, 200, "Normal"), 0)
    np.testing.assert_allclose(frame[100, [85, 135, 185, 235]] / 255, colors, atol=0.02)
    assert not frame[0].any()


def test_at_a_photo_a_point_lands_where_it_does_in_the_photo(programs):
    lens = {"distortion": (0.1, 0, 0, 0), "shutter": (0, 0, 0, 0, 0.2, 0), "center": (22, 8)}
    photo = dataclasses.replace(camera(0, 40, 20), model="fisheye", **lens)
    capture = js.io.Capture([js.io.View.from_arrays(photo, np.zeros((20, 40, 3)))])
    controls = SceneControls(Snapshot(blobs()), capture, None)
    pose = np.float64(photo.camera_from_world)
    for twist in ((0.1, 0, 0, 0, 0, 0), (0, 0, 0, 0.01, 0, 0)):
        assert controls.lens_at(np.float64(photo.moved(twist).camera_from_world)) is None
    # In a square window of 80 the photo is twice its size, and 20 from the top.
    wanted = FrameRequest(pose, 1, 80, 80, "Alpha", controls.lens_at(pose))
    dot = dataclasses.replace(blobs(size=0.1), means=np.tile(np.float32([1, 0, 0.5]), (4, 1)))
    weights = programs.draw(dot, wanted, 0)[..., 0]
    rows, columns = np.indices(weights.shape) + 0.5
    got = np.average(columns, weights=weights) / 4, np.average(rows, weights=weights) / 2.5
    np.testing.assert_allclose(got, 2 * photo.project(dot.means[0]) + np.array([0, 20]), atol=0.05)


def test_depth_is_brighter_where_it_is_nearer_and_black_where_there_is_nothing(programs):
    out, grey = rendering(blobs(), VIEW), programs.draw(blobs(), request("Depth"), 0)[..., 0] / 255
    is_solid = out.alpha > 0.5
    shade = grey[is_solid] / out.alpha[is_solid]
    assert np.corrcoef(shade, np.log(out.depth[is_solid]))[0, 1] < -0.99
    assert np.ptp(shade) > 0.4
    assert not grey[out.alpha == 0].any()
    assert not programs.draw(blobs(shift=-50.0), request("Depth"), 0).any()


@pytest.mark.parametrize(
    ("fixed", "per_megapixel", "size"),
    [(0.001, 0.001, (2560, 1600)), (0.02, 0.1, (640, 400)), (0.3, 0.1, (320, 200))],
)
def test_moving_frames_settle_on_a_size_that_keeps_up(fixed, per_megapixel, size):
    resolution, levels = AdaptiveResolution(), []
    for cost in (0.001, 1.0, 1.0):  # The scene turns out heavier than it first looked.
        for _ in range(50):
            levels.append(resolution.level)
            resolution.record(
                resolution.level,
                cost * (fixed + per_megapixel * math.prod(SIZES[resolution.level]) / 1e6),
            )
    assert {SIZES[level] for level in levels[-50:]} == {size}


def donate(scene):
    jax.jit(lambda s: jax.tree.map(lambda x: x + 1, s), donate_argnums=0)(scene)
    assert scene.means.is_deleted()


@pytest.mark.parametrize("spec", [None, PartitionSpec(), PartitionSpec("rows")])
def test_the_copy_is_on_one_device_and_outlives_donation(spec):
    scene = blobs()
    if spec is not None:
        mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices("cpu")[:2])
        scene = jax.device_put(scene, NamedSharding(mesh, spec))
    snapshot = Snapshot(scene)
    donate(scene)
    for got, wanted in zip(jax.tree.leaves(snapshot.scene), jax.tree.leaves(blobs()), strict=True):
        assert len(got.devices()) == 1
        np.testing.assert_array_equal(got, wanted)


def test_a_scene_of_numpy_arrays_is_copied_too():
    scene = jax.tree.map(np.array, blobs())
    snapshot = Snapshot(scene)
    scene.means[:] = 0
    np.testing.assert_array_equal(snapshot.scene.means, blobs().means)


def test_a_step_is_copied_once_and_a_donated_offer_is_passed_over(monkeypatch):
    monkeypatch.setattr(_snapshot, "_LAST_OFFER_SECONDS", -1)
    snapshot = Snapshot(blobs())
    snapshot.offer(blobs(shift=1.0), 7, is_wanted=True)
    copy = snapshot.scene
    np.testing.assert_array_equal(copy.means, blobs(shift=1.0).means)
    snapshot.offer(blobs(shift=1.0), 7, is_wanted=True)
    snapshot.offer(later := blobs(shift=2.0), 8, is_wanted=False)
    donate(later)
    snapshot.catch_up()
    assert snapshot.scene is copy


@pytest.mark.parametrize("opacity", [0.9, 0.01])
def test_unused_and_bad_rows_do_not_change_the_framing(opacity):
    def with_logits(scene, logit):
        return eqx.tree_at(lambda s: s.opacity_logits, scene, np.full(4, logit, np.float32))

    scene = with_logits(blobs(), math.log(opacity / (1 - opacity)))
    unused = with_logits(blobs(shift=30.0), -30)
    padded = js.concatenate([unused, scene, unused, blobs(shift=np.nan)])
    got, wanted = (SceneControls(Snapshot(each), None, None).opening for each in (padded, scene))
    np.testing.assert_allclose([got.eye, got.target], [wanted.eye, wanted.target], atol=1e-6)


def test_up_is_found_from_photos_that_all_look_down_from_one_side(tmp_path):
    up, across, along = np.array([[1, 2, 2], [2, 1, -2], [2, -2, 1]]) / 3
    eyes = [4 * up + 3 * (np.cos(a) * across + np.sin(a) * along) for a in (0, 0.7, 1.4, 2.1)]
    cameras = [
        js.Camera.look_at(e, (0, 0, 0), up, fov_degrees=40, height=16, width=16) for e in eyes
    ]
    capture = js.io.load_capture(write_capture(tmp_path, cameras))
    controls = SceneControls(Snapshot(blobs()), capture, None)
    assert controls.ups[controls.up] @ up > math.cos(math.radians(3))
    assert SceneControls(Snapshot(blobs()), capture, "x").up == "x"


def test_a_capture_that_does_not_see_the_scene_is_not_opened_on(tmp_path):
    capture = js.io.load_capture(write_capture(tmp_path))
    controls = SceneControls(Snapshot(blobs(shift=-100.0)), capture, None)
    np.testing.assert_allclose(controls.opening.target, -100, atol=1)


def test_a_stray_camera_is_not_opened_on(tmp_path):
    eyes = [(0, 0, -4000), (0, 0, -4), (4, 0, 0), (0, 0, 4), (-4, 0, 0)]
    cameras = [
        js.Camera.look_at(e, (0, 0, 0), (0, -1, 0), fov_degrees=40, height=16, width=16)
        for e in eyes
    ]
    with pytest.warns(UserWarning, match="stands far"):
        capture = js.io.load_capture(write_capture(tmp_path, cameras))
    assert SceneControls(Snapshot(blobs()), capture, None).distance < 20
