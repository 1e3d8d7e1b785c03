import struct
import tracemalloc
import warnings
import zlib

import numpy as np
import pytest
from capture_files import (
    CAMERA,
    MATRIX,
    POSE,
    assert_has_the_point,
    assert_whole,
    frame,
    load,
    picture,
    save,
    write_colmap,
    write_transforms,
)
from PIL import Image

import jax_splat as js

PARTS = ["cameras", "images", "points3D"]


def assert_refused(root, path, cause):
    with pytest.raises((ValueError, OSError)) as error:
        list(load(root).decode())
    message = str(error.value)
    assert str(path) in message
    assert cause in message
    assert "\n" not in message


def test_what_is_no_capture_is_called_that(tmp_path):
    assert_refused(tmp_path / "absent", tmp_path / "absent", "does not exist")
    save(tmp_path / "images/a.png")
    assert_refused(tmp_path, tmp_path, "no transforms.json and no COLMAP model")
    assert_refused(tmp_path / "images/a.png", "a.png", "is not a capture")


@pytest.mark.parametrize("part", PARTS[:2])
def test_half_a_model_names_the_other_half(tmp_path, part):
    model = write_colmap(tmp_path)
    (model / f"{part}.txt").unlink()
    assert_refused(tmp_path, model, f"no {part}.bin or {part}.txt")


@pytest.mark.parametrize("part", PARTS)
def test_a_binary_file_of_any_other_length_is_refused(tmp_path, part):
    path = write_colmap(tmp_path, binary=True) / f"{part}.bin"
    whole = path.read_bytes()
    for data in [whole[:size] for size in range(len(whole))] + [whole + b"\0"]:
        path.write_bytes(data)
        assert_refused(tmp_path, path, "export the COLMAP model again")


@pytest.mark.parametrize(
    ("part", "at"), [*((part, 0) for part in PARTS), ("images", -32), ("points3D", -16)]
)
@pytest.mark.parametrize("count", [10**8, 2**64 - 1])
def test_a_count_too_large_for_the_file_reserves_nothing(tmp_path, part, at, count):
    path = write_colmap(tmp_path, binary=True) / f"{part}.bin"
    load(tmp_path)  # Imports are not counted below.
    data = bytearray(path.read_bytes())
    struct.pack_into("<Q", data, at, count)
    path.write_bytes(data)
    tracemalloc.start()
    try:
        assert_refused(tmp_path, path, "is cut short" if at else f"claims {count:,} records")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("part", PARTS)
def test_text_and_binary_under_each_other_s_suffix(tmp_path, part):
    text = write_colmap(tmp_path / "t") / f"{part}.txt"
    binary = write_colmap(tmp_path / "b", binary=True) / f"{part}.bin"
    text_bytes = text.read_bytes()
    text.write_bytes(binary.read_bytes())
    binary.write_bytes(text_bytes)
    assert_refused(tmp_path / "t", text, "holds binary data")
    assert_refused(tmp_path / "b", binary, "holds text")


@pytest.mark.parametrize(
    ("part", "text", "cause"),
    [
        ("cameras", "", "has no camera 1"),
        ("cameras", "1 PINHOLE 96 64 80 48 32", "PINHOLE takes 4 parameters, not 3"),
        ("cameras", "\n1 PINHOLE 96 64 80,5 80 48 32", "line 2: '80,5' is not a number"),
        ("cameras", "1 PINHOLE 0 64 80 80 48 32", "image size is 0×64"),
        ("cameras", "1 PINHOLE 96 64 -80 80 48 32", "focal length"),
        ("cameras", "1 PINHOLE 96 64 80 80 nan 32", "parameter is nan"),
        ("cameras", f"{CAMERA}\n{CAMERA}0", "defined twice"),
        ("images", "", "lists no images"),
        ("images", "1 0.5 0.5 -0.5", "only 4 of 10 fields"),
        ("images", f"1 {POSE} 1 a.png\n" + "1 2 3 " * 4 + "1", "observations are cut short"),
        ("points3D", "7 5 1 3.5 255", "only 5 of 7 fields"),
        ("points3D", "7 5 1 3.5 255 256 0 0", "outside 0 to 255"),
        ("points3D", "# Number of points: 2\n7 5 1 3.5 255 51 0 0.", "1 of the 2 records"),
    ],
)
def test_bad_text_models(tmp_path, part, text, cause):
    path = write_colmap(tmp_path) / f"{part}.txt"
    path.write_text(text)
    assert_refused(tmp_path, path, cause)


def test_impossible_distortion_is_refused(tmp_path):
    model = write_colmap(tmp_path, camera="1 SIMPLE_RADIAL 96 64 80 48 32 -500")
    assert_refused(tmp_path, model, "too strong")


def test_rows_deleted_by_hand_give_a_warning(tmp_path):
    path = write_colmap(tmp_path, ["a.png", "b.png"]) / "images.txt"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    assert_whole(load(tmp_path, warns=["1 of the 2 records"]))


def test_a_pose_or_point_that_is_not_finite_costs_only_itself(tmp_path):
    model = write_colmap(tmp_path, ["a.png", "b.png", "c.png"])
    poses = {"a": POSE, "b": "0 0 0 0 2 3 -1", "c": "1 0 0 0 nan 3 -1"}
    (model / "images.txt").write_text("".join(f"1 {p} 1 {n}.png\n\n" for n, p in poses.items()))
    with (model / "points3D.txt").open("a") as file:
        file.write("8 nan 0 0 0 0 0 0\n9 1e300 0 0 0 0 0 0\n")
    capture = load(tmp_path, warns=["skipped 'b.png', 'c.png'", "skipped 2 points"])
    assert_whole(capture)
    assert_has_the_point(capture)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"frames": [{"file_pa', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"fl_x": 1, "fl_x": 2, "frames": []}', "'fl_x' is given twice"),
        ('[{"img_name": "a"}]', 'no list of "frames"'),
        ('{"frames": []}', "lists no frames"),
        ('{"frames": [3]}', "frame 0 is 3"),
        ('{"frames": [{}]}', "no file_path"),
        ('{"frames": [{"file_path": "a.png"}]}', "no focal length"),
        ('{"frames": [], "test_filenames": "a.png"}', "make it a list"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json(tmp_path, text, cause):
    path = write_transforms(tmp_path)
    path.write_text(text)
    assert_refused(tmp_path, path, cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"camera_angle_x": 60}, "not a field of view in radians"),
        ({"fl_x": "80,5"}, "fl_x is '80,5', not a number"),
        ({"fl_x": [80]}, "not a number"),
        ({"w": 0}, "image size"),
        ({"distortion_params": [0.1] * 5}, "distortion_params"),
        ({"transform_matrix": None}, "not 4×4"),
        ({"transform_matrix": [[1, 0], [0]]}, "not 4×4"),
        ({"transform_matrix": np.transpose(MATRIX).tolist()}, "transposed"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirrored"),
        ({"transform_matrix": np.triu(np.ones((4, 4))).tolist()}, "sheared"),
        ({"transform_matrix": np.zeros((4, 4)).tolist()}, "no finite pose"),
    ],
)
def test_bad_frames(tmp_path, fields, cause):
    save(tmp_path / "a.png")
    assert_refused(tmp_path, write_transforms(tmp_path, [frame(**fields)]), cause)


def test_a_photo_listed_twice_must_have_one_camera(tmp_path):
    save(tmp_path / "a.png")
    assert_whole(load(write_transforms(tmp_path, [frame(), frame("./a")])))
    path = write_transforms(tmp_path, [frame(), frame(fl_x=70)])
    assert_refused(tmp_path, path, "two different cameras")


def test_a_bad_point_file_is_named(tmp_path):
    write_transforms(tmp_path, ply_file_path="p.ply")
    (tmp_path / "p.ply").write_text("ply\nformat ascii 1.0\nend_header\n")
    assert_refused(tmp_path, tmp_path / "p.ply", "no vertex element")


def test_bad_photos_are_named(tmp_path):
    write_transforms(tmp_path)
    path = tmp_path / "a.png"
    huge = bytearray(path.read_bytes())
    struct.pack_into(">2I", huge, 16, 60_000, 40_000)
    struct.pack_into(">I", huge, 29, zlib.crc32(huge[12:29]))
    for data, cause in [(b"", "is not a JPEG"), (b"<html>", "is not a JPEG"), (huge, "limit")]:
        path.write_bytes(data)
        assert_refused(tmp_path, path, cause)
    Image.new("F", (96, 64)).save(path, format="TIFF")
    assert_refused(tmp_path, path, "32-bit")
    Image.new("L", (20_000, 2)).save(path)
    write_transforms(tmp_path, [frame()], header={"fl_x": 80})
    assert_refused(tmp_path, path, "past the limit of 16,384")


def test_a_photo_replaced_after_loading_is_refused(tmp_path):
    (view,) = load(write_transforms(tmp_path)).views
    save(tmp_path / "a.png", picture((48, 32)))
    with pytest.raises(ValueError, match="has changed size"):
        view.image()


def mutated(data, rng):
    start = rng.integers(len(data))
    end = start + rng.integers(0, 5)
    is_text = data.isascii() and rng.random() < 0.8
    words = [b"", b"-", b"0", b"9", b" ", b"\n", b"e99", b"nan", b".", b'"', b"[", b"/"]
    patch = words[rng.integers(len(words))] if is_text else rng.bytes(end - start)
    return data[:start] + patch + data[end:]


@pytest.mark.parametrize(
    "name", [f"sparse/0/{p}.{kind}" for p in PARTS for kind in ("bin", "txt")] + ["transforms.json"]
)
def test_mutated_bytes_give_a_sound_capture_or_one_line(tmp_path, name):
    if name.endswith("json"):
        write_transforms(tmp_path, k1=0.1)
    elif name.endswith("bin"):
        write_colmap(tmp_path, binary=True)
    else:
        write_colmap(tmp_path, camera="1 OPENCV 96 64 80 80 48 32 0.1 0.1 0.01 0.01")
    whole, rng, refusals = (tmp_path / name).read_bytes(), np.random.default_rng(0), []
    for _ in range(150):
        (tmp_path / name).write_bytes(mutated(whole, rng))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                warnings.simplefilter("ignore", UserWarning)
                capture = js.io.load_capture(tmp_path)
        except (ValueError, OSError) as error:
            refusals.append(str(error))
            continue
        camera = capture.views[0].camera
        arrays = [capture.points, camera.camera_from_world, camera.focal, camera.center]
        assert all(np.isfinite(np.asarray(array)).all() for array in arrays)
    assert 0 < len(refusals) < 150
    assert [text for text in refusals if str(tmp_path) not in text or "\n" in text] == []
