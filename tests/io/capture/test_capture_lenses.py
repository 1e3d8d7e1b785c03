import numpy as np
import pytest
from capture_files import (
    INTRINSICS,
    POINT,
    centroid,
    load,
    picture,
    project,
    save,
    write_colmap,
    write_transforms,
)
from PIL import Image

import jax_splat as js

LENSES = [
    ("SIMPLE_RADIAL", [80, 48, 32, 0.2]),
    ("SIMPLE_RADIAL", [80, 48, 32, -0.2]),
    ("RADIAL", [80, 40, 36, -0.3, 0.1]),
    ("OPENCV", [80, 90, 50, 30, 0.1, -0.05, 0.02, -0.03]),
    ("FULL_OPENCV", [80, 90, 50, 30, 0.3, -0.1, 0.02, -0.03, 0.2, 0.5, -0.2, 0.4]),
    ("OPENCV_FISHEYE", [50, 55, 50, 30, -0.1, 0.05, -0.03, 0.02]),
    ("SIMPLE_RADIAL_FISHEYE", [50, 48, 32, 0.1]),
    ("RADIAL_FISHEYE", [50, 48, 32, -0.1, 0.03]),
]
UNSUPPORTED = {
    "FOV",
    "THIN_PRISM_FISHEYE",
    "RAD_TAN_THIN_PRISM_FISHEYE",
    "SIMPLE_DIVISION",
    "DIVISION",
    "EUCM",
}
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), dtype=np.uint8)


def view_through(root, model, parameters, pixels=NOISE):
    write_colmap(root, camera=f"1 {model} 96 64 {' '.join(map(str, parameters))}")
    save(root / "images/a.png", Image.fromarray(pixels))
    return load(root).views[0]


def directions(camera):
    """The ray of each pixel, in the camera's frame."""
    pixels = np.stack(np.indices((camera.height, camera.width))[::-1], axis=-1) + 0.5
    rays = (pixels - np.asarray(camera.center)) / np.asarray(camera.focal)
    if camera.model == "fisheye":
        angle = np.linalg.norm(rays, axis=-1, keepdims=True)
        rays *= np.tan(angle) / angle
    return np.dstack([rays, np.ones(rays.shape[:2])])


@pytest.mark.parametrize(("model", "parameters"), LENSES)
def test_each_pixel_comes_from_where_pycolmap_projects_its_ray(tmp_path, model, parameters):
    pycolmap = pytest.importorskip("pycolmap")
    rows, columns = np.indices((64, 96))
    ramps = np.dstack([2 * columns, 4 * rows, 0 * rows + 255]).astype(np.uint8)
    view = view_through(tmp_path, model, parameters, ramps)
    lens = pycolmap.Camera(model=model, width=96, height=64, params=parameters)
    sources = lens.img_from_cam(directions(view.camera).reshape(-1, 3)).reshape(64, 96, 2)

    expected = np.dstack([(sources - 0.5) * [2, 4], ramps[..., 2]])
    np.testing.assert_allclose(view.image(), expected, atol=0.55)  # Rounding to whole levels.
    # No pixel is invented, and the view is no narrower than that needs.
    assert view.mask() is None
    assert 0.48 < np.min([sources, (96, 64) - sources]) < 0.52


# The ray (0.5, -0.25) has r² = 0.3125, so k = -0.2 takes it to 0.9375 of that. For the fisheye it
# is θ = 0.50974 off the axis, and θ·(1 − 0.2θ²)/r = 0.86447.
@pytest.mark.parametrize(
    ("model", "gain"), [("SIMPLE_RADIAL", 0.9375), ("SIMPLE_RADIAL_FISHEYE", 0.86447)]
)
def test_a_known_point_lands_on_its_spot_after_undistortion(tmp_path, model, gain):
    rows, columns = np.indices((64, 96)) + 0.5
    spot = 255 * np.exp(-((columns - 48 - 40 * gain) ** 2 + (rows - 32 + 20 * gain) ** 2) / 4)
    view = view_through(tmp_path, model, [80, 48, 32, -0.2], np.uint8(spot))
    np.testing.assert_allclose(centroid(view.image()), project(view.camera, (5, 0, 4)), atol=0.05)


def test_a_rendering_lines_up_with_the_undistorted_photo(tmp_path):
    # The ray (0.25, -0.125) has r² = 5/64, so k = -0.1 takes it to 127/128 of that.
    photo = np.asarray(picture(pixel=(67.84375, 22.078125)))
    view = view_through(tmp_path, "SIMPLE_RADIAL", [80, 48, 32, -0.1], photo)
    dot = js.Gaussians([POINT], [[-2.3] * 3], [[1, 0, 0, 0]], [3], [[255] * 3])
    rendered = np.asarray(js.render(dot, view.camera).image)
    np.testing.assert_allclose(centroid(view.image()), centroid(rendered), atol=0.05)


@pytest.mark.parametrize(
    ("model", "parameters", "kind"),
    [
        ("PINHOLE", [80, 80, 47, 33], "pinhole"),
        ("SIMPLE_RADIAL", [80, 47, 33, 0], "pinhole"),
        ("FULL_OPENCV", [80, 80, 47, 33] + [0] * 8, "pinhole"),
        ("OPENCV_FISHEYE", [80, 80, 47, 33, 0, 0, 0, 0], "fisheye"),
        ("SIMPLE_FISHEYE", [80, 47, 33], "fisheye"),
        ("FISHEYE", [80, 80, 47, 33], "fisheye"),
    ],
)
def test_with_no_distortion_the_pixels_stay_untouched(tmp_path, model, parameters, kind):
    view = view_through(tmp_path, model, parameters)
    np.testing.assert_array_equal(view.image(), NOISE)
    assert [*view.camera.focal.tolist(), *view.camera.center.tolist()] == [80, 80, 47, 33]
    assert (view.camera.model, view.mask()) == (kind, None)


def test_a_polynomial_that_turns_back_shows_nothing_twice(tmp_path):
    # r·(1 − 0.8r²) peaks at r = 0.645, well inside the photo's corners.
    view = view_through(tmp_path, "SIMPLE_RADIAL", [80, 48, 32, -0.8])
    assert np.linalg.norm(directions(view.camera)[0, 0, :2]) == pytest.approx(0.645, abs=0.005)


@pytest.mark.parametrize("k", [0, -0.02])
def test_what_a_fisheye_sees_behind_itself_is_masked(tmp_path, k):
    view = view_through(tmp_path, "SIMPLE_RADIAL_FISHEYE", [16, 48, 32, k])
    assert view.camera.focal[0] == pytest.approx(16)
    rows, columns = np.indices((64, 96)) + 0.5
    np.testing.assert_array_equal(view.mask(), np.hypot(columns - 48, rows - 32) < 8 * np.pi)


K = {"k1": 0.1, "k2": -0.05, "k3": 0.2}
P = {"p1": 0.02, "p2": -0.03}


@pytest.mark.parametrize(
    ("fields", "model", "distortion"),
    [
        (K | P, "FULL_OPENCV", [0.1, -0.05, 0.02, -0.03, 0.2, 0, 0, 0]),
        (
            {"distortion_params": [0.1, -0.05, 0, 0, 0.02, -0.03]},
            "OPENCV",
            [0.1, -0.05, 0.02, -0.03],
        ),
        (
            K | {"k4": 0.3, "camera_model": "FULL_OPENCV"},
            "FULL_OPENCV",
            [0.1, -0.05, 0, 0, 0.2, 0.3, 0, 0],
        ),
        (
            K | {"k4": 0.3, "camera_model": "OPENCV_FISHEYE"},
            "OPENCV_FISHEYE",
            [0.1, -0.05, 0.2, 0.3],
        ),
        (K | {"k4": 0.3, "is_fisheye": True}, "OPENCV_FISHEYE", [0.1, -0.05, 0.2, 0.3]),
    ],
)
def test_transforms_name_the_same_lenses_as_colmap(tmp_path, fields, model, distortion):
    expected = view_through(tmp_path / "colmap", model, [80, 80, 48, 32, *distortion])
    path = write_transforms(tmp_path, header=INTRINSICS | fields)
    save(tmp_path / "a.png", Image.fromarray(NOISE))
    (view,) = load(path).views
    np.testing.assert_array_equal(view.image(), expected.image())
    assert view.camera.model == expected.camera.model


def test_the_k4_of_nerfstudio_multiplies_the_eighth_power(tmp_path):
    (view,) = load(write_transforms(tmp_path, k4=2)).views
    x = directions(view.camera)[-1, -1, 0]
    radius = np.linalg.norm(directions(view.camera)[-1, -1, :2])
    assert 48 + 80 * x * (1 + 2 * radius**8) == pytest.approx(95.5, abs=0.3)


@pytest.mark.parametrize("kind", ["bin", "txt"])
def test_all_colmap_models_load_or_are_named(shared, tmp_path, kind):
    for camera in "12":
        for frame in "01":
            name = f"camera00000{camera}_frame00000{frame}.png"
            save(tmp_path / "images" / name, Image.new("RGB", (32, 24)))
    folders = sorted((shared / "data/formats/colmap/synthetic_models").iterdir())
    assert len(folders) == 18
    for folder in folders:
        (tmp_path / folder.name).symlink_to(folder / kind)
        if folder.name in UNSUPPORTED:
            with pytest.raises(ValueError, match=f"model '{folder.name}', which is not supported"):
                load(tmp_path / folder.name)
        else:
            models = [view.camera.model for view in load(tmp_path / folder.name).views]
            words = [w for w in ("fisheye", "equirectangular") if w in folder.name.lower()]
            assert models == (words or ["pinhole"]) * 4


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"camera_model": "FISHEYE624"}, "FISHEYE624"),
        ({"equirectangular": True}, "equal-area"),
        ({"ftheta_p0": 0}, "ftheta"),
    ],
)
def test_other_lenses_of_transforms_are_named(tmp_path, fields, name):
    with pytest.raises(ValueError, match=name):
        load(write_transforms(tmp_path, **fields))
