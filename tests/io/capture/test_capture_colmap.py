import shutil

import numpy as np
import pytest
from capture_files import (
    POSE,
    assert_has_the_point,
    assert_lands,
    assert_whole,
    load,
    picture,
    project,
    save,
    write_binary_model,
    write_colmap,
    write_transforms,
)

both_formats = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


@both_formats
def test_a_known_point_lands_on_a_known_pixel(tmp_path, binary):
    write_colmap(tmp_path, ["b.png", "a.png"], binary=binary)
    capture = load(str(tmp_path))
    assert_whole(capture, ["a.png", "b.png"])
    assert_has_the_point(capture)
    assert (capture.views[0].mask(), capture.views[0].split) == (None, None)
    assert capture.offset.dtype == np.float64
    assert not capture.offset.any()


@both_formats
def test_names_may_hold_spaces_and_anything_else(tmp_path, binary):
    names = sorted(["my photo.png", "two  gaps (1).png", "1 2 3.png", "#4.png", "à/写真.png"])
    write_colmap(tmp_path, names, binary=binary)
    assert_whole(load(tmp_path), names)


@pytest.mark.parametrize(
    "between",
    ["\n\n", "\n", "\n\n\n", "\n \t\n", "\n\n68 22 -1\n\n", "\n# note\n1 2 3 4 5 6 7 8 9 1 2 3\n"],
)
def test_observation_lines_may_be_empty_dropped_or_doubled(tmp_path, between):
    model = write_colmap(tmp_path, ["0007.png", "a b c.png", "b.png"])
    lines = [f"{i} {POSE} 1 {name}" for i, name in enumerate(["b.png", "0007", "a b c.png"])]
    (model / "images.txt").write_text(between.join(lines))
    assert_whole(load(tmp_path), ["0007.png", "a b c.png", "b.png"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r", " \r\r\n"])
def test_text_saved_on_other_systems(tmp_path, encoding, line_end):
    for path in write_colmap(tmp_path, ["café.png"]).iterdir():
        path.write_bytes(path.read_text("utf-8").replace("\n", line_end).encode(encoding))
    capture = load(tmp_path)
    assert_whole(capture, ["café.png"])
    assert_has_the_point(capture)


def test_a_name_keeps_its_windows_letters_beside_a_byte_that_is_none(tmp_path):
    path = write_colmap(tmp_path, ["Bob’s.png"]) / "images.txt"
    path.write_bytes(b"# \x81\n" + path.read_text("utf-8").encode("cp1252"))
    assert_whole(load(tmp_path), ["Bob’s.png"])


def test_binary_names_in_the_windows_code_page(tmp_path):
    write_colmap(tmp_path, ["café.png"], binary=True, encoding="cp1252")
    assert_whole(load(tmp_path), ["café.png"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (None, b""),
        ("points3D.bin", bytes(8)),
        *(("points3D.txt", text) for text in (b"", b"# x\n", b"\xff\xfe")),
    ],
)
def test_a_model_may_have_no_points(tmp_path, name, content):
    model = write_colmap(tmp_path)
    (model / "points3D.txt").unlink()
    if name:
        (model / name).write_bytes(content)
    capture = load(tmp_path)
    assert_whole(capture)
    assert capture.points.shape == capture.point_colors.shape == (0, 3)


@pytest.mark.parametrize(
    ("model", "photos"),
    [
        ("sparse/0", "images"),
        ("sparse/3", "images"),
        ("Sparse/0", "Images"),
        ("sparse", "images"),
        ("sparse/0", "."),
        (".", "images"),
        ("colmap/sparse/0", "images"),
        ("colmap_sparse/0", "images"),
        ("colmap_text", "images"),
        ("dense/sparse", "dense/images"),
        ("dense/0/sparse", "dense/0/images"),
        ("distorted/sparse/0", "input"),
    ],
)
def test_models_are_found_where_tools_leave_them(tmp_path, model, photos):
    write_binary_model(tmp_path / model)
    save(tmp_path / photos / "a.png")
    for path in (tmp_path, tmp_path / model, tmp_path / model / "cameras.bin"):
        assert_whole(load(path))


@pytest.mark.parametrize("model", ["dense/sparse", "dense/0/sparse", "distorted/sparse/0"])
def test_a_model_never_takes_photos_with_another_distortion(tmp_path, model):
    write_binary_model(tmp_path / model)
    save(tmp_path / "images/a.png")
    with pytest.raises(FileNotFoundError, match="none is in"):
        load(tmp_path)


@pytest.mark.parametrize("start", [".", "sparse"])
def test_the_largest_model_is_used_and_named(tmp_path, start):
    write_colmap(tmp_path, ["a.png", "b.png"])
    write_binary_model(tmp_path / "sparse/1", ["a.png", "b.png", "c.png"])
    write_binary_model(tmp_path / "sparse/2", [])
    save(tmp_path / "images/c.png")
    capture = load(tmp_path / start, warns=["1: using this, the largest of 3 COLMAP models"])
    assert len(capture.views) == 3
    assert len(load(tmp_path / "sparse/0").views) == 2


def test_the_dense_model_is_used_once_the_originals_are_gone(tmp_path):
    write_colmap(tmp_path, camera="1 PINHOLE 96 64 70 70 48 32")
    write_colmap(tmp_path / "dense")
    shutil.rmtree(tmp_path / "images")
    assert_whole(load(tmp_path, warns=["dense"]))


def test_binary_files_win_over_text_unless_text_is_named(tmp_path):
    model = write_colmap(tmp_path, camera="1 PINHOLE 96 64 70 70 48 32")
    write_binary_model(model)
    assert_whole(load(tmp_path))
    assert load(model / "cameras.txt").views[0].camera.focal[0] == 70


def test_transforms_with_no_points_mention_the_model_beside_them(tmp_path):
    write_colmap(tmp_path, ["b.png"])
    write_transforms(tmp_path)
    assert_whole(load(tmp_path, warns=["to use the COLMAP model instead"]))


@pytest.mark.parametrize(("downscale", "pixel"), [(1, (34, 11)), (2, (34, 11)), (4, (17, 5.5))])
def test_a_reduced_folder_stands_in_and_counts_towards_downscale(tmp_path, downscale, pixel):
    write_binary_model(tmp_path / "sparse/0")
    save(tmp_path / "images_2/a.png", picture((48, 32)))
    save(tmp_path / "images_16/a.png", picture((6, 4)))
    assert_lands(load(tmp_path, downscale=downscale).views[0], pixel)


@pytest.mark.parametrize(
    ("file", "split"),
    [("test_list.txt", "test"), ("validation_list.txt", "val"), ("sparse/0/test.txt", "test")],
)
def test_a_list_of_names_holds_photos_out(tmp_path, file, split):
    write_colmap(tmp_path, ["a.png", "b.png"])
    (tmp_path / file).write_text("b.png \r\n\nz.png")
    views = load(tmp_path, warns=["'z.png', which the model lacks"]).views
    assert [view.split for view in views] == ["train", split]


def test_point_colours_from_0_to_1_are_read_so_with_a_warning(tmp_path):
    (write_colmap(tmp_path) / "points3D.txt").write_text("7 5 1 3.5 1.0 0.2 0.0 0.5\n")
    assert_has_the_point(load(tmp_path, warns=["read as from 0 to 1"]))


@pytest.mark.parametrize("parameters", ["0.83 1.25 0.5 0.5", "0.83 0.83 48 32", "6 9 0 0"])
def test_normalised_intrinsics_are_reported(tmp_path, parameters):
    write_colmap(tmp_path, camera=f"1 PINHOLE 96 64 {parameters}")
    load(tmp_path, warns=["cameras.txt: the intrinsics of 'a.png' look normalised"])


def test_a_quaternion_need_not_have_unit_length(tmp_path):
    write_colmap(tmp_path, pose="-2 -2 2 -2 2 3 -1")
    assert_whole(load(tmp_path))


def test_an_unused_camera_may_have_any_model(tmp_path):
    write_colmap(tmp_path, camera="2 FOV 96 64 80 80 48 32 1\n1\tsimple_pinhole 96.0 64 80 48 32")
    assert_whole(load(tmp_path))


@pytest.mark.parametrize(
    ("folder", "photos"),
    [
        ("captures/seoul_bull/sparse/0", "captures/seoul_bull/images"),
        ("formats/colmap/maupertuis_bin", "formats/colmap/maupertuis_text/images"),
        ("formats/colmap/maupertuis_text/sparse/0", "formats/colmap/maupertuis_text/images"),
    ],
)
def test_real_models_agree_with_pycolmap(shared, tmp_path, folder, photos):
    pycolmap = pytest.importorskip("pycolmap")
    (tmp_path / "sparse").symlink_to(shared / "data" / folder)
    (tmp_path / "images").symlink_to(shared / "data" / photos)
    capture, model = load(tmp_path), pycolmap.Reconstruction(tmp_path / "sparse")
    images = sorted(model.images.values(), key=lambda image: image.name)
    assert [view.name for view in capture.views] == [image.name for image in images]
    for view, image in zip(capture.views, images, strict=True):
        pose = image.cam_from_world().matrix()
        np.testing.assert_allclose(view.camera.camera_from_world[:3], pose, atol=1e-5)
    rows = np.float32([[*point.xyz, *point.color / 255] for point in model.points3D.values()])
    assert sorted(np.hstack([capture.points, capture.point_colors]).tolist()) == sorted(
        rows.tolist()
    )


@pytest.mark.parametrize("kind", ["bin", "txt"])
def test_each_camera_of_a_rig_sees_its_own_observations(shared, tmp_path, kind):
    pycolmap = pytest.importorskip("pycolmap")
    (tmp_path / "sparse").symlink_to(shared / "data/formats/colmap/synthetic_models/PINHOLE" / kind)
    model = pycolmap.Reconstruction(tmp_path / "sparse")
    for image in model.images.values():
        save(tmp_path / "images" / image.name, picture((128, 96)))
    views = load(tmp_path).views
    assert len(views) == 4
    for view in views:
        seen = model.find_image_with_name(view.name).get_observation_points2D()
        points = [model.points3D[one.point3D_id].xyz for one in seen]
        expected = [one.xy / 8 for one in seen]
        np.testing.assert_allclose(project(view.camera, points), expected, atol=1e-3)


def test_bonsai_has_the_published_counts(shared):
    capture = load(shared / "data/captures/bonsai")
    assert (len(capture.views), len(capture.points)) == (292, 90_509)
    assert capture.views[0].image().shape == (533, 800, 3)
