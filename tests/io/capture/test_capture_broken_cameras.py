"""What a reconstruction leaves when part of it fails costs only that part."""

import json

import pytest
from capture_files import (
    CAMERA,
    INTRINSICS,
    MATRIX,
    POSE,
    assert_has_the_point,
    assert_whole,
    frame,
    load,
    save,
    write_colmap,
    write_transforms,
)

SPELLINGS = ["nan", "-nan(ind)", "nan(snan)", "-1.#IND", "1.#QNAN0", "-1.#INF", "inf"]


@pytest.mark.parametrize(
    "parameters",
    [*(f"{word} 48 32 0" for word in SPELLINGS), "0 48 32 0", "80 nan 32 0", "80 48 32 -500"],
)
def test_a_broken_colmap_camera_costs_only_its_photo(tmp_path, parameters):
    cameras = f"{CAMERA} # good\n2 SIMPLE_RADIAL 96 64 {parameters}"
    model = write_colmap(tmp_path, ["a.png", "b.png"], camera=cameras)
    (model / "images.txt").write_text(f"1 {POSE} 1 a.png\n\n2 {POSE} 2 b.png\n\n")
    assert_whole(load(tmp_path, warns=["skipped 'b.png'"]))


@pytest.mark.parametrize("word", SPELLINGS)
def test_poses_points_and_observations_take_every_spelling_of_nan(tmp_path, word):
    model = write_colmap(tmp_path, ["a.png", "b.png"])
    images = f"1 {POSE} 1 a.png\n{word} 2 -1\n2 1 0 0 0 {word} 0 0 1 b.png\n\n"
    (model / "images.txt").write_text(images)
    with (model / "points3D.txt").open("a") as file:
        file.write(f"8 {word} 0 0 0 0 0 {word}\n")
    capture = load(tmp_path, warns=["skipped 'b.png'", "skipped 1 points"])
    assert_whole(capture)
    assert_has_the_point(capture)


@pytest.mark.parametrize("word", ["NaN", "null", "-nan(ind)", '"-nan(ind)"', "-Infinity"])
@pytest.mark.parametrize("key", ["fl_x", "matrix"])
def test_a_broken_frame_costs_only_its_photo(tmp_path, key, word):
    for name in ("nan.png", "b.png"):
        save(tmp_path / name)
    matrix = [["?"] * 4, *MATRIX[1:]]
    broken = {"fl_x": "?"} if key == "fl_x" else {"fl_x": 80, "transform_matrix": matrix}
    frames = [frame("nan.png", **INTRINSICS), frame("b.png", **broken)]
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": frames}).replace('"?"', word))
    assert_whole(load(tmp_path, warns=["skipped 'b.png'"]), ["nan.png"])


def test_a_field_of_view_may_be_nan_too(tmp_path):
    for name in ("a.png", "b.png"):
        save(tmp_path / name)
    write_transforms(tmp_path, [frame(), frame("b.png", camera_angle_x=float("nan"))])
    assert_whole(load(tmp_path, warns=["the focal length is (nan, nan)"]))
