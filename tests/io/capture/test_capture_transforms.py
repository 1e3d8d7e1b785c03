import json
import math

import numpy as np
import pytest
from capture_files import (
    INTRINSICS,
    MATRIX,
    POINT,
    assert_has_the_point,
    assert_lands,
    assert_whole,
    frame,
    load,
    picture,
    project,
    save,
    write_transforms,
)
from PIL import Image

import jax_splat as js

ANGLE_X, ANGLE_Y = 2 * math.atan(48 / 80), 2 * math.atan(32 / 80)


def splits(capture):
    return {view.name: view.split for view in capture.views}


@pytest.mark.parametrize(
    "header",
    [
        INTRINSICS,
        {"camera_angle_x": ANGLE_X},
        {"camera_angle_y": ANGLE_Y},
        {"camera_angle_x": ANGLE_X, "camera_angle_y": ANGLE_Y, "w": 960.0, "h": 640.0},
        {"x_fov": math.degrees(ANGLE_X)},
        {"fl_x": 80},
        {"fl_x": 160, "w": 192},
        {"fl_y": 160, "h": 128},
        {"fl_x": "80", "w": "96", "h": "64", "cx": None, "is_fisheye": "false"},
        {**INTRINSICS, "camera_angle_x": 1.0, "camera_model": "OPENCV", "k1": 0, "latlong": False},
        {**INTRINSICS, "scale": 0.33, "offset": [0.5, 0.5, 0.5], "aabb_scale": 16},
    ],
)
@pytest.mark.parametrize("per_frame", [False, True])
def test_every_way_to_state_intrinsics(tmp_path, header, per_frame):
    save(tmp_path / "a.png")
    if per_frame:
        path = write_transforms(tmp_path, [frame(**header)], header={})
    else:
        path = write_transforms(tmp_path, [frame()], header=header)
    capture = load(path)
    assert_whole(capture)
    assert capture.views[0].split is None
    assert capture.points.shape == capture.point_colors.shape == (0, 3)


def test_normalised_intrinsics_are_reported_for_frames_too(tmp_path):
    write_transforms(tmp_path, header={"fl_x": 0.83, "fl_y": 1.25, "cx": 0.5, "cy": 0.5})
    load(tmp_path, warns=["look normalised"])


def test_shrunk_photos_with_no_stated_size_are_reported(tmp_path):
    load(write_transforms(tmp_path, header={"fl_x": 160, "cx": 96}), warns=["original w and h"])


@pytest.mark.parametrize("header", [INTRINSICS, {"fl_x": 80, "cx": 48}, {"x_fov": 61.92751}])
@pytest.mark.parametrize(("downscale", "pixel"), [(1, (34, 11)), (2, (34, 11)), (4, (17, 5.5))])
def test_a_folder_of_smaller_copies_stands_in(tmp_path, header, downscale, pixel):
    (tmp_path / "images").mkdir()
    save(tmp_path / "images_2/a.png", picture((48, 32)))
    save(tmp_path / "images_16/a.png", picture((6, 4)))
    save(tmp_path / "masks_2/m.png", Image.new("L", (48, 32)))
    write_transforms(tmp_path, [frame("images/a.png", mask_path="masks/m.png")], header=header)
    (view,) = load(tmp_path, downscale=downscale).views
    assert_lands(view, pixel)
    assert not view.mask().any()


def test_bare_names_are_looked_for_in_images(tmp_path):
    save(tmp_path / "images/a.png")
    write_transforms(tmp_path, [frame("a.png")])
    assert_whole(load(tmp_path, warns=["in another folder"]), ["images/a.png"])


def test_a_frame_overrides_the_top_of_the_file_for_itself_alone(tmp_path):
    pixels = {"a.png": (50, 25), "b.png": (68, 22), "c.png": (60, 26)}
    for name, pixel in pixels.items():
        save(tmp_path / name, picture(pixel=pixel))
    frames = [
        frame("a.png", fl_x=40, fl_y=40, cx=40, cy=30),
        frame("b.png"),
        frame("c.png", camera_angle_x=math.pi / 2),
    ]
    for view in load(write_transforms(tmp_path, frames)).views:
        assert_lands(view, pixels[view.name])


@pytest.mark.parametrize(
    ("header", "own", "size", "pixel"),
    [
        (INTRINSICS, {"fl_x": 40}, (96, 64), (58, 27)),
        (INTRINSICS, {"fl_y": 40}, (96, 64), (58, 27)),
        ({"fl_y": 80}, {"fl_x": 40}, (96, 64), (58, 22)),
        (INTRINSICS, {"w": 48, "h": 32}, (48, 32), (34, 11)),
        (INTRINSICS, {"w": 48, "h": 32, "fl_x": 32, "fl_y": 32}, (48, 32), (32, 12)),
        (INTRINSICS, {"w": 64, "h": 48, "cx": 16, "cy": 32}, (64, 48), (36, 22)),
    ],
    ids=["fl_x", "fl_y", "one axis each", "shrunk", "another camera", "cropped"],
)
def test_intrinsics_split_between_a_frame_and_the_top(tmp_path, header, own, size, pixel):
    save(tmp_path / "a.png", picture(size, pixel))
    assert_lands(load(write_transforms(tmp_path, [frame(**own)], header=header)).views[0], pixel)


@pytest.mark.parametrize(
    "matrix",
    [
        MATRIX[:3],
        np.ravel(MATRIX).tolist(),
        (np.array(MATRIX) * [0.01, 0.02, 3, 1]).tolist(),
        np.array(MATRIX).astype(str).tolist(),
    ],
    ids=["3x4", "flat", "scaled", "quoted"],
)
def test_forms_of_the_matrix(tmp_path, matrix):
    save(tmp_path / "a.png")
    assert_whole(load(write_transforms(tmp_path, [frame(transform_matrix=matrix)])))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_hand_edited_json(tmp_path, encoding):
    save(tmp_path / "é/a, ].png")
    text = f"""{{ // by hand\r\n "fl_x": 80, /* "fl_y": 1, */ "frames": [
        {{"file_path": "é//a, ].png", "transform_matrix": {MATRIX},}}, // last
    ],}}"""
    (tmp_path / "Transforms.JSON").write_bytes(text.encode(encoding))
    assert_whole(load(tmp_path), ["é/a, ].png"])


def test_blender_splits_come_from_their_files(tmp_path):
    for split in ("train", "val", "test"):
        save(tmp_path / split / "r_0.png")
        write_transforms(tmp_path, [frame(f"./{split}/r_0")], name=f"transforms_{split}.json")
    write_transforms(tmp_path, [frame("test/r_0"), frame("train/r_0")])
    assert splits(load(tmp_path)) == {f"{s}/r_0.png": s for s in ("train", "val", "test")}
    assert splits(load(tmp_path / "transforms_test.json")) == {"test/r_0.png": "test"}


def test_a_test_file_is_held_out_of_the_main_file(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.png")
    write_transforms(tmp_path, [frame("a.png"), frame("b.png")])
    write_transforms(tmp_path, [frame("./b")], name="transforms_test.json")
    assert splits(load(tmp_path)) == {"a.png": "train", "b.png": "test"}


def test_a_test_path_with_no_photos_is_skipped(tmp_path):
    write_transforms(tmp_path, name="transforms_train.json")
    write_transforms(tmp_path, [{"transform_matrix": MATRIX}], name="transforms_test.json")
    assert_whole(load(tmp_path, warns=["1 frames with no file_path"]))


@pytest.mark.parametrize(
    ("lists", "expected", "warns"),
    [
        ({"train": "a", "val": "b", "test": "c"}, ["train", "val", "test"], []),
        ({"train": "a", "val": "b", "test": "b"}, ["train", "test", None], []),
        ({"test": "b"}, ["train", "test", "train"], []),
        ({"train": "ab", "test": "bc"}, ["train", "train", "test"], ["not holding out 'b.png'"]),
        ({"test": "cz"}, ["train", "train", "test"], ["'z.png', which no frame has"]),
    ],
)
def test_nerfstudio_splits_come_from_its_lists(tmp_path, lists, expected, warns):
    for name in "abc":
        save(tmp_path / f"{name}.png")
    fields = {f"{s}_filenames": [f".\\{name}.png" for name in names] for s, names in lists.items()}
    write_transforms(tmp_path, [frame(f"{name}.png") for name in "cab"], **fields)
    assert [view.split for view in load(tmp_path, warns=warns).views] == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"frames": [frame("a")], "test_frames": [frame("b")]}, ["train", "test"]),
        ({"frames": [frame("a"), frame("b")], "test_frames": [frame("b")]}, ["train", "test"]),
        ({"train_frames": [frame("a")], "val_frames": [frame("b")]}, ["train", "val"]),
        ({"frames": [frame("a"), frame("b", split="test")]}, ["train", "test"]),
        ({"frames": [frame("a"), frame("b")], "eval_filenames": ["b"]}, ["train", "val"]),
        ({"frames": [frame("a"), frame("b")], "train_frames": 2, "test_frames": [7]}, [None] * 2),
    ],
)
def test_other_ways_to_hold_frames_out(tmp_path, document, expected):
    for name in "ab":
        save(tmp_path / f"{name}.png")
    (tmp_path / "transforms.json").write_text(json.dumps(INTRINSICS | document))
    capture = load(tmp_path)
    assert_whole(capture, ["a.png", "b.png"])
    assert [view.split for view in capture.views] == expected


def write_points(path, kind, names, values):
    properties = [f"property double {axis}" for axis in "xyz"]
    properties += [f"property {kind} {name}" for name in names.split()]
    row = " ".join(map(str, POINT + values))
    lines = ["ply", "format ascii 1.0", "element vertex 1", *properties, "end_header", row, ""]
    path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    "colors",
    [
        ("uint8", "red green blue", (255, 51, 0)),
        ("uchar", "blue green red", (0, 51, 255)),
        ("float", "red green blue", (1, 0.2, 0)),
        ("float", "r g b", (255, 51, 0)),
        ("ushort", "red green blue", (65_535, 13_107, 0)),
        ("float", "f_dc_0 f_dc_1 f_dc_2", (2, -1.0634723, -2)),
    ],
)
def test_the_point_file_is_in_the_frame_of_the_poses(tmp_path, colors):
    write_points(tmp_path / "sparse_pc.ply", *colors)
    applied = [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]
    write_transforms(tmp_path, ply_file_path="sparse_pc.ply", applied_transform=applied)
    capture = load(tmp_path)
    assert_whole(capture)
    assert_has_the_point(capture)


@pytest.mark.parametrize("name", ["points3D.ply", "sparse_pc.ply", "pointcloud.ply"])
def test_a_point_file_with_a_usual_name_need_not_be_named(tmp_path, name):
    write_transforms(tmp_path)
    write_points(tmp_path / name, "uchar", "red green blue", (255, 51, 0))
    assert_has_the_point(load(tmp_path))


def test_a_point_file_that_is_not_used_is_reported(tmp_path):
    write_transforms(tmp_path)
    write_points(tmp_path / "scan.ply", "", "", ())
    write_points(tmp_path / "scene.ply", "float", "opacity", (1,))
    assert len(load(tmp_path, warns=["not using the points of 'scan.ply':"]).points) == 0
    (tmp_path / "points3d.ply").write_text("")
    assert len(load(tmp_path, warns=["no points, since"]).points) == 0


def test_a_capture_takes_the_points_of_another_file_less_its_offset(tmp_path):
    save(tmp_path / "a.png")
    matrix = np.add(MATRIX, np.outer([5e5, 0, 0, 0], [0, 0, 0, 1])).tolist()
    capture = load(write_transforms(tmp_path, [frame(transform_matrix=matrix)]))
    write_points(tmp_path / "scan.ply", "float", "red green blue", (1, 0.2, 0))
    assert js.io.is_point_cloud(tmp_path / "scan.ply")
    assert not js.io.is_point_cloud(tmp_path / "a.png")
    capture = capture.with_points(tmp_path / "scan.ply")
    np.testing.assert_array_equal(capture.points, [[5 - 500_001, -1, 0.5]])
    np.testing.assert_allclose(capture.point_colors, [[1, 0.2, 0]])


def test_points_with_no_colour_are_grey(tmp_path):
    write_points(tmp_path / "p.ply", "", "", ())
    assert load(write_transforms(tmp_path, ply_file_path="p.ply")).point_colors.tolist() == [
        [0.5] * 3
    ]


def test_a_missing_point_file_is_a_warning(tmp_path):
    assert_whole(load(write_transforms(tmp_path, ply_file_path="p.ply"), warns=["no points"]))


def test_the_lego_cameras_face_the_origin(shared):
    capture = load(shared / "data/formats/nerfstudio_lego_test")
    assert splits(capture) == {"train/r_0.png": "train", "val/r_0.png": "val"}
    for view in capture.views:
        assert view.image().shape == (50, 50, 4)
        origin, above = project(view.camera, [[0, 0, 0], [0, 0, 1]])
        np.testing.assert_allclose(origin, (25, 25), atol=1e-3)
        assert above[1] < 24
