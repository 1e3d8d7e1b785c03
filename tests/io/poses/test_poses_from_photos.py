"""Which files of a folder are its photos, and how they are copied."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from pose_inputs import CORNERS, corners, exif, needs_extra, noise, quadrants

import jax_splat as js
from jax_splat.io._poses._inputs import find_input
from jax_splat.io._poses._photos import copy_photos

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# `quadrants()` stored on its side, with a rotation and a focal length of 26 mm, as iPhones save.
HEIC = Path(__file__).with_name("turned.heic")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def copy(photos, max_side=4096):
    cameras = copy_photos(find_input(photos), photos.parent / "out", max_side, lambda *_: None)
    return cameras, sorted(path for path in (photos.parent / "out").rglob("*") if path.is_file())


def test_stray_files_are_no_photos(tmp_path):
    wanted = ["Damascus.JPG", "b.jpeg", "c.HEIC", "day 2/b.png", "images/d.jpg"]
    ignored = ["._b.jpeg", ".DS_Store", "b.heic", "b.dng", "c.MOV", "c.AAE", "notes.txt"]
    ignored += ["__MACOSX/a.jpg", ".trash/a.jpg", "@eaDir/b/a.jpg"]
    named = ["b_mask.png", "depth/b.png", "images_4/d.jpg", "masks/b.png"]
    found = find_input(touch(tmp_path, *wanted, *ignored, *named))
    assert list(map(found.name, found.photos)) == wanted
    assert list(map(found.name, found.left_out)) == named


def test_a_photo_that_a_link_leads_to_again_counts_once(tmp_path):
    (touch(tmp_path, "a.jpg", "m.jpg", "z.jpg") / "here").symlink_to(".")
    found = find_input(tmp_path)
    assert list(map(found.name, found.photos)) == ["a.jpg", "m.jpg", "z.jpg"]


def test_photos_of_a_mask_are_photos(tmp_path):
    assert len(find_input(touch(tmp_path, "mask_1.jpg", "mask_2.jpg", "mask_3.jpg")).photos) == 3


def test_a_folder_s_only_video_stands_for_it(tmp_path):
    assert find_input(touch(tmp_path, "walk.MOV", "cover.jpg")).path == tmp_path / "walk.MOV"


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.mp4", "b.mp4"], "2 videos.*pass one"),
        (["a.CR3", "b.CR3", "c.CR3"], "export them as JPEG"),
        (["a.jpg", "b.jpg"], "at least 3"),
    ],
)
def test_a_folder_with_nothing_to_pose_is_refused(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        find_input(touch(tmp_path, *names))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.jpg", "poses.csv"], True),
        (["trip/a.heic"], True),
        (["a.mp4"], True),
        (["notes.txt"], False),
        (["a.jpg", "transforms.json"], False),
        (["images/a.jpg", "sparse/0/cameras.bin"], False),
        (["a.jpg", "garden/transforms.json"], False),
    ],
)
def test_which_folders_need_poses(tmp_path, names, expected):
    assert js.io.needs_poses(touch(tmp_path, *names)) == expected


@needs_extra
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_every_exif_orientation_comes_out_upright(photos, suffix):
    for orientation in range(1, 9):
        # Pillow's reading of the inverse orientation gives the pixels to store.
        inverse = quadrants()
        inverse.getexif().update(exif(Orientation={6: 8, 8: 6}.get(orientation, orientation)))
        stored = Image.fromarray(np.asarray(ImageOps.exif_transpose(inverse)))
        stored.save(photos / f"{orientation}{suffix}", exif=exif(Orientation=orientation))
    cameras, copies = copy(photos)
    assert len(cameras) == 1 and len(copies) == 8
    for path in copies:
        np.testing.assert_allclose(corners(path), CORNERS, atol=6)
        assert Image.open(path).getexif().get(274, 1) == 1


@needs_extra
def test_heic_is_turned_once_whatever_its_suffix(photos):
    for name in ("a.HEIC", "b.jpg", "c.heif"):
        shutil.copy(HEIC, photos / name)
    (camera,), copies = copy(photos)
    assert camera["names"] == ["a.jpg", "b.jpg", "c.jpg"]
    # The picture has the shape of a frame of film, whose width is 36 mm.
    assert camera["focal"] == pytest.approx(26 / 36 * 96)
    for path in copies:
        np.testing.assert_allclose(corners(path), CORNERS, atol=8)


@needs_extra
def test_photos_share_a_camera_only_if_nothing_tells_them_apart(photos):
    (photos / "other").mkdir()
    for name, size, tags in [
        ("a.jpg", (96, 64), dict(Model="A", FocalLengthIn35mmFilm=24)),
        ("b.jpg", (96, 64), dict(Model="A", FocalLengthIn35mmFilm=48)),
        ("c.jpg", (96, 64), dict(Model="A", FocalLengthIn35mmFilm=24)),
        ("d.jpg", (96, 64), dict(Model="B", FocalLengthIn35mmFilm=0)),
        ("e.jpg", (96, 64), {}),
        ("f.jpg", (64, 96), {}),
        ("g.jpg", (288, 192), dict(FocalLengthIn35mmFilm=24)),
        ("other/e.jpg", (96, 64), {}),
    ]:
        quadrants(*size).save(photos / name, exif=exif(**tags))
    cameras, copies = copy(photos, max_side=144)
    assert [len(camera["names"]) for camera in cameras] == [2, 1, 1, 1, 1, 1, 1]
    assert [c["focal"] and round(c["focal"]) for c in cameras] == [
        64,
        128,
        None,
        None,
        None,
        96,
        None,
    ]
    assert Image.open(copies[6]).size == (144, 96)
    assert copies[0].read_bytes() == (photos / "a.jpg").read_bytes()


@needs_extra
def test_each_copy_has_a_plain_name_of_its_own(photos):
    for name in ("a b.jpg", "a_b.JPG", "a_b.tif", os.fsdecode(b"caf\xe9.jpg"), "庭.jpg"):
        quadrants().save(photos / name)
    names = ["a_b-2.jpg", "a_b-3.jpg", "a_b.jpg", "caf_.jpg", "庭.jpg"]
    assert [path.name for path in copy(photos)[1]] == names


@needs_extra
def test_other_kinds_of_pixel_become_rgb_and_alpha_is_kept(photos):
    quadrants().convert("CMYK").save(photos / "a.jpg")
    Image.fromarray(np.full((64, 96), 128 * 257, np.uint16)).save(photos / "b.tif")
    Image.new("RGBA", (96, 64), (1, 2, 3, 4)).save(photos / "c.webp", lossless=True)
    a, b, c = map(Image.open, copy(photos)[1])
    assert a.mode == "RGB" and b.getpixel((0, 0)) == (128,) * 3
    assert c.getpixel((0, 0)) == (1, 2, 3, 4)


@needs_extra
def test_damaged_photos_are_left_out_with_one_warning(photos):
    noise(0).save(photos / "a.jpg")
    (photos / "b.jpg").write_bytes((photos / "a.jpg").read_bytes()[:1500])
    (photos / "c.heic").write_bytes(HEIC.read_bytes()[:-100])
    (photos / "d.png").touch()
    with pytest.warns(UserWarning, match="'b.jpg', 'c.heic', 'd.png', which cannot be used"):
        assert [path.name for path in copy(photos)[1]] == ["a.jpg"]


@needs_extra
def test_icons_and_rules_are_left_out(photos):
    for name, size in {"a.jpg": (96, 64), "icon.png": (16, 16), "rule.png": (4000, 40)}.items():
        quadrants(*size).save(photos / name)
    with pytest.warns(UserWarning, match=r"'icon.png', 'rule.png', .* 16×16, too small"):
        assert [path.name for path in copy(photos)[1]] == ["a.jpg"]
