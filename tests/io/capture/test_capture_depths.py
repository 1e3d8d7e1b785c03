"""Depth maps: where they are found, in which unit, and how they follow their photos."""

import capture_files as files
import numpy as np
import pytest
from PIL import Image

import jax_splat as js

ROWS, COLUMNS = np.indices(files.SIZE[::-1])
MILLIMETRES = np.uint16(1000 + 7 * COLUMNS + 300 * ROWS) * (COLUMNS > 2)
METRES = np.float32(MILLIMETRES / 1000)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values) if path.suffix == ".npy" else Image.fromarray(values).save(path)


def named(root, name, values, *, key="depth_file_path", warns=(), options=None, **header):
    files.save(root / "a.png")
    if values is not None:
        save(root / name, values)
    files.write_transforms(root, [files.frame(**{key: name})], **header)
    return files.load(root, warns=warns, **options or {}).views[0]


@pytest.mark.parametrize(
    ("name", "values", "keywords"),
    [
        ("d/x.png", MILLIMETRES, {}),
        ("d/x.npy", np.float64(MILLIMETRES), {}),
        ("d/x.tiff", METRES, {"depth_unit_scale_factor": 1}),
        (
            "d/x.npy",
            METRES[None, ..., None] * 8,
            {"depth_unit_scale_factor": 0.5, "applied_scale": 0.25},
        ),
        ("d/x.png", MILLIMETRES * 2, {"key": "depth_path", "integer_depth_scale": "0.0005"}),
        (
            "d/x.npy",
            METRES.astype(">f4"),
            {"depth_unit_scale_factor": 5, "options": {"depth_unit": 1}},
        ),
    ],
)
def test_a_frame_names_its_map_and_the_file_its_unit(tmp_path, name, values, keywords):
    view = named(tmp_path, name, values, **keywords)
    assert view.has_depth
    np.testing.assert_allclose(view.depth(), METRES, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("depths/rig/a.png", MILLIMETRES),
        ("Depth/a.jpg.png", MILLIMETRES),
        ("depths_2/rig/a.npy", np.int32(MILLIMETRES)),
        ("depths/a.npy", np.choose(COLUMNS.clip(0, 3), [np.nan, -1, np.inf, METRES])),
    ],
)
def test_a_folder_of_maps_has_millimetres_in_integers_and_units_in_floats(tmp_path, name, values):
    files.write_colmap(tmp_path, ["rig/a.jpg", "rig/b.jpg"])
    save(tmp_path / name, values)
    first, second = files.load(tmp_path).views
    np.testing.assert_allclose(first.depth(), METRES, rtol=1e-6)
    assert second.depth() is None and not second.has_depth


def test_a_map_whose_name_fits_two_photos_belongs_to_neither(tmp_path):
    files.write_colmap(tmp_path, ["left/a.png", "right/a.png"])
    save(tmp_path / "depths/a.png", MILLIMETRES)
    assert not any(view.has_depth for view in files.load(tmp_path).views)


def test_grey_levels_in_three_channels_are_read_and_a_colour_map_is_refused(tmp_path):
    levels = np.uint8(np.dstack([COLUMNS] * 3))
    view = named(tmp_path, "d.png", levels, depth_unit_scale_factor=1)
    np.testing.assert_array_equal(view.depth(), COLUMNS)
    with pytest.raises(ValueError, match=r"d\.png is in colour"):
        named(tmp_path, "d.png", levels * np.uint8([1, 2, 1])).depth()


def plane(height, width, focal, center, k1=0):
    """The z at which each pixel's ray meets a tilted plane."""
    pixels = np.dstack(np.indices((height, width))[::-1]) + 0.5
    places = seen = (pixels - np.asarray(center)) / np.asarray(focal)
    for _ in range(50):
        places = seen / (1 + k1 * np.sum(places**2, axis=-1, keepdims=True))
    return 3 / (1 + places @ (0.2, 0.1))


@pytest.mark.parametrize(("scale", "downscale"), [(1, 1), (0.5, 1), (3, 2), (1, 2.5)])
def test_a_map_of_any_size_is_shrunk_and_undistorted_with_its_photo(tmp_path, scale, downscale):
    values = plane(int(64 * scale), int(96 * scale), 80 * scale, (48 * scale, 32 * scale), -0.2)
    options = {"downscale": downscale, "depth_unit": 1}
    view = named(tmp_path, "d.npy", values, options=options, k1=-0.2)
    wanted = plane(view.camera.height, view.camera.width, view.camera.focal, view.camera.center)
    # A thirtieth of the least change from one column to the next.
    np.testing.assert_allclose(view.depth()[1:-1, 1:-1], wanted[1:-1, 1:-1], rtol=1e-4 * downscale)


@pytest.mark.parametrize("downscale", [1, 2.7])
def test_no_depth_is_made_up_at_an_edge_or_a_hole(tmp_path, downscale):
    values = np.uint16([0, 1000, 4000])[(COLUMNS // 7 + ROWS // 5) % 3]
    depth = named(tmp_path, "d.png", values, options={"downscale": downscale}, k1=0.1).depth()
    shares = [np.isclose(depth, level, rtol=0.01).mean() for level in (0, 1, 4)]
    assert sum(shares) == pytest.approx(1) and min(shares) > 0.3


def test_a_wide_fisheye_has_distances_which_become_z_if_it_is_undistorted(tmp_path):
    lens = {"camera_model": "OPENCV_FISHEYE", "fl_x": 25, "fl_y": 25}
    sphere = np.full_like(MILLIMETRES, 2000)
    view = named(tmp_path, "d.png", sphere, options={"undistort": False}, **lens)
    np.testing.assert_allclose(view.depth(), 2)
    view = named(tmp_path, "d.png", sphere, **lens)
    np.testing.assert_allclose(view.depth(), 2 * view.camera.rays()[..., 2].clip(0), atol=1e-5)


def test_a_map_lies_as_its_photo_is_stored_or_as_it_is_shown(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    files.write_colmap(tmp_path, ["a.jpg"])
    files.save(tmp_path / "images/a.jpg", files.picture().rotate(90, expand=True), exif=exif)
    for values in (MILLIMETRES, np.rot90(MILLIMETRES)):
        save(tmp_path / "depths/a.png", values)
        np.testing.assert_allclose(files.load(tmp_path).views[0].depth(), METRES, rtol=1e-6)


def test_a_map_in_other_proportions_is_stretched(tmp_path):
    view = named(tmp_path, "d.png", MILLIMETRES.repeat(2, 0), warns=["taken as stretched"])
    np.testing.assert_allclose(view.depth(), METRES, rtol=0.01)


@pytest.mark.parametrize(
    ("name", "values", "header", "message"),
    [
        ("d.png", None, {}, "'d.png' is not in"),
        ("../elsewhere/a.png", None, {}, "is not in"),
        ("d.png", MILLIMETRES.T, {}, "is 64×96 but its photo is 96×64"),
        ("d.png", MILLIMETRES, {"depth_unit_scale_factor": 0}, "factor is 0"),
        ("d.npy", np.ones((64, 96, 3)), {}, "float64[64, 96, 3]"),
        ("d.npy", np.array([[None]]), {}, "no array of numbers"),
    ],
)
def test_a_map_that_cannot_be_used_is_a_warning(tmp_path, name, values, header, message):
    assert named(tmp_path, name, values, warns=[message], **header).depth() is None


@pytest.mark.parametrize("length", [0, 20, 200])
def test_an_array_that_is_cut_short_is_a_warning(tmp_path, length):
    save(tmp_path / "d.npy", METRES)
    (tmp_path / "d.npy").write_bytes((tmp_path / "d.npy").read_bytes()[:length])
    assert not named(tmp_path, "d.npy", None, warns=["is damaged"]).has_depth


@pytest.mark.parametrize("unit", [0, np.nan, "mm"])
def test_a_bad_unit_is_refused(tmp_path, unit):
    with pytest.raises(ValueError, match="depth_unit is"):
        js.io.load_capture(tmp_path, depth_unit=unit)
