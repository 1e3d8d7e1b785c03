"""Photos as they are, panoramas, and the rim of a fisheye."""

import numpy as np
import pytest
from capture_files import INTRINSICS, load, save, write_colmap, write_transforms
from PIL import Image

import jax_splat as js

NOISE = np.random.default_rng(0).integers(128, 256, (64, 96, 3), dtype=np.uint8)
ROWS, COLUMNS = np.indices((64, 96)) + 0.5
RADII = np.hypot(COLUMNS - 48, ROWS - 32)


def through(root, camera, pixels=NOISE, undistort=False, **options):
    model, _, parameters = camera.partition(" ")
    write_colmap(root, camera=f"1 {model} 96 64 {parameters}")
    save(root / "images/a.png", Image.fromarray(pixels))
    return load(root, undistort=undistort, **options)


@pytest.mark.parametrize(
    ("camera", "distortion"),
    [
        ("SIMPLE_RADIAL 80 48 32 0", None),
        ("SIMPLE_RADIAL 80 48 32 0.2", [0.2, 0, 0, 0]),
        ("FULL_OPENCV 80 80 48 32 .1 .2 .03 .04 .5 0 0 0", [0.1, 0.2, 0.03, 0.04, 0.5]),
        ("FULL_OPENCV 80 80 48 32 .1 .2 .03 .04 .5 .6 0 0", [0.1, 0.2, 0.03, 0.04, 0.5, 0.6, 0, 0]),
        ("RADIAL_FISHEYE 80 48 32 0.1 0.2", [0.1, 0.2, 0, 0]),
    ],
)
def test_photos_come_untouched_with_their_true_cameras(tmp_path, camera, distortion):
    capture = through(tmp_path, camera)
    (view,) = capture.views
    np.testing.assert_array_equal(view.image(), NOISE)
    assert [*view.camera.focal.tolist(), *view.camera.center.tolist()] == [80, 80, 48, 32]
    got = view.camera.distortion
    assert (got if got is None else got.tolist()) == pytest.approx(distortion)
    assert (view.mask(), view.camera_id, capture.needs_radial) == (None, 1, False)


def test_a_lens_that_a_camera_cannot_hold_is_undistorted_with_a_warning(tmp_path):
    path = write_transforms(tmp_path, header=INTRINSICS | {"k4": 2})
    (view,) = load(path, undistort=False, warns=["undistorting 'a.png'"]).views
    assert view.is_undistorted and view.camera.distortion is None
    np.testing.assert_array_equal(view.image(), load(path).views[0].image())


@pytest.mark.parametrize(
    ("camera", "is_undistorted"),
    [
        ("SIMPLE_RADIAL 80 48 32 0.02", True),
        ("SIMPLE_RADIAL 80 48 32 0.2", False),
        ("SIMPLE_RADIAL 80 48 32 -0.2", False),
        ("SIMPLE_FISHEYE 16 48 32", False),
    ],
)
def test_auto_undistorts_only_where_little_is_lost(tmp_path, camera, is_undistorted):
    assert through(tmp_path, camera, undistort="auto").views[0].is_undistorted == is_undistorted


def test_a_wide_fisheye_keeps_all_up_to_its_fold(tmp_path):
    # θ·(1 − θ²/12) peaks at θ = 2, with 4/3.
    camera = f"SIMPLE_RADIAL_FISHEYE 24 48 32 {-1 / 12}"
    capture = through(tmp_path, camera)
    (view,) = capture.views
    np.testing.assert_array_equal(view.mask(), RADII < 32)
    assert capture.needs_radial and not load(tmp_path).needs_radial
    copy = js.io.View.from_arrays(view.camera, NOISE)
    np.testing.assert_array_equal(copy.mask(), view.mask())
    assert js.io.Capture([copy]).needs_radial
    narrow = js.io.View.from_arrays(view.camera, NOISE, mask=RADII < 20)
    assert not js.io.Capture([narrow]).needs_radial


def test_an_undistorted_fisheye_is_black_beyond_its_fold(tmp_path):
    camera = f"SIMPLE_RADIAL_FISHEYE 24 48 32 {-1 / 12}"
    (view,) = through(tmp_path, camera, undistort=True).views
    np.testing.assert_array_equal(view.image().any(axis=2), 2 * view.camera.focal[0] > RADII)


@pytest.mark.parametrize("downscale", [1, 2])
def test_the_dark_rim_is_masked_wherever_the_circle_lies(tmp_path, downscale):
    radii = np.hypot(COLUMNS - 50, ROWS - 31)
    pixels = np.where((radii < 36)[..., None], NOISE, NOISE // 32)
    pixels[-3:, :8] = 255  # A date in the corner.
    (view,) = through(tmp_path, "SIMPLE_FISHEYE 24 48 32", pixels, downscale=downscale).views
    radii = radii[::downscale, ::downscale]
    assert view.mask()[radii < 32].all() and not view.mask()[radii > 36].any()


@pytest.mark.parametrize(
    "is_lit",
    [RADII < 12, np.maximum(abs(COLUMNS - 48), abs(ROWS - 32)) < 25, ROWS < 40, RADII < 0],
    ids=["ball", "box", "dark ground", "night"],
)
def test_a_dark_background_is_no_rim(tmp_path, is_lit):
    (view,) = through(tmp_path, "SIMPLE_FISHEYE 24 48 32", NOISE * is_lit[..., None]).views
    assert view.mask() is None


@pytest.mark.parametrize(
    "header", [None, {"latlong": True}, INTRINSICS | {"camera_model": "EQUIRECTANGULAR"}]
)
def test_a_panorama_holds_the_whole_sphere(tmp_path, header):
    if header is None:
        (view,) = through(tmp_path, "EQUIRECTANGULAR 96 64", undistort=True).views
    else:
        (view,) = load(write_transforms(tmp_path, header=header)).views
    # The camera stands at (1, 2, 3), and looks along +x with +z up.
    pixels = view.camera.project([(2, 2, 3), (1, 1, 3), (0, 3, 3), (2, 2, 4)])
    np.testing.assert_allclose(pixels, [(48, 32), (72, 32), (12, 32), (48, 16)], atol=1e-4)
    assert view.mask() is None


def test_undistort_takes_three_values(tmp_path):
    with pytest.raises(ValueError, match="undistort is 'no'"):
        js.io.load_capture(tmp_path, undistort="no")
