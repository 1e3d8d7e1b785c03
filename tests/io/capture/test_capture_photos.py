import itertools
import struct
import threading
import zlib

import numpy as np
import pytest
from capture_files import (
    MATRIX,
    POINT,
    assert_lands,
    assert_whole,
    frame,
    load,
    picture,
    save,
    spot,
    write_colmap,
    write_transforms,
)
from PIL import Image, ImageOps

import jax_splat as js

LEVELS = np.asarray(picture())[..., 0]


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def test_intrinsics_follow_each_photo_and_axis(tmp_path):
    write_colmap(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    for name, size in {"b.png": (48, 32), "c.png": (192, 128), "d.png": (48, 64)}.items():
        save(tmp_path / "images" / name, picture(size))
    views = load(tmp_path, warns=["aspect ratio of 'd.png' differs"]).views
    for view, pixel in zip(views, [(68, 22), (34, 11), (136, 44), (34, 22)], strict=True):
        assert_lands(view, pixel)


@pytest.mark.parametrize(("downscale", "size"), [(2, (48, 32)), (3, (32, 21)), (1.5, (64, 43))])
def test_downscale_rounds_each_side_and_keeps_the_point(tmp_path, downscale, size):
    write_colmap(tmp_path)
    (view,) = load(tmp_path, downscale=downscale).views
    assert (view.camera.width, view.camera.height) == size
    assert_lands(view, (68 * size[0] / 96, 22 * size[1] / 64))


@pytest.mark.parametrize("downscale", [0, 0.5, -2, float("nan"), float("inf"), "2", None])
def test_a_bad_downscale_is_named(tmp_path, downscale):
    with pytest.raises(ValueError, match="downscale is"):
        load(tmp_path, downscale=downscale)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_an_exif_rotation_is_not_applied(tmp_path, name):
    write_colmap(tmp_path, [name])
    for orientation in range(10):
        save(tmp_path / "images" / name, exif=oriented(orientation))
        assert_whole(load(tmp_path), [name])


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_an_exif_rotation_is_applied_if_only_that_fits_the_camera(tmp_path, name, orientation):
    write_colmap(tmp_path, [name])
    upright = picture()
    upright.info["exif"] = oriented({6: 8, 8: 6}.get(orientation, orientation)).tobytes()
    save(tmp_path / "images" / name, ImageOps.exif_transpose(upright), exif=oriented(orientation))
    assert_whole(load(tmp_path), [name])


def test_a_photo_turned_for_good_is_refused(tmp_path):
    write_colmap(tmp_path)
    save(tmp_path / "images/a.png", picture().transpose(Image.Transpose.ROTATE_90))
    with pytest.raises(ValueError, match=r"a\.png is 64×96 but its camera is 96×64"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "image", "channels"),
    [
        ("a.png", Image.fromarray(LEVELS), 3),
        ("a.png", Image.fromarray(LEVELS).convert("P"), 3),
        ("a.png", Image.fromarray(LEVELS).convert("LA"), 4),
        ("a.png", picture().convert("RGBA"), 4),
        ("a.tif", picture().convert("CMYK"), 3),
        ("a.png", Image.fromarray(LEVELS * np.uint16(257)), 3),
        ("a.pgm", Image.fromarray(LEVELS * np.uint16(257)), 3),
        ("a.tif", Image.fromarray((LEVELS * np.uint16(257)).astype(">u2")), 3),
    ],
)
def test_every_kind_of_pixel_becomes_8_bit_colour(tmp_path, name, image, channels):
    image.save(tmp_path / name)
    (view,) = load(write_transforms(tmp_path, [frame(name)])).views
    assert_lands(view)
    expected = np.dstack([LEVELS, LEVELS, LEVELS, np.full_like(LEVELS, 255)][:channels])
    np.testing.assert_array_equal(view.image(), expected)


def test_16_bit_colour(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    colors = spot()[..., None] * [1, 0.5, 0.25]
    rows = b"".join(b"\0" + row.tobytes() for row in (colors * 65_535).astype(">u2"))
    header = b"IHDR" + struct.pack(">2I5B", 96, 64, 16, 2, 0, 0, 0)
    chunks = map(chunk, [header, b"IDAT" + zlib.compress(rows), b"IEND"])
    write_transforms(tmp_path)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    (view,) = load(tmp_path).views
    assert_lands(view)
    np.testing.assert_allclose(view.image(), colors * 255, atol=1)


def test_a_transparent_palette_entry_becomes_alpha(tmp_path):
    write_transforms(tmp_path)
    save(tmp_path / "a.png", Image.fromarray(LEVELS).convert("P"), transparency=0)
    np.testing.assert_array_equal(load(tmp_path).views[0].image()[..., 3], 255 * (LEVELS > 0))


@pytest.mark.parametrize(("downscale", "k1"), [(1, 0), (2, 0), (1, 0.1)])
def test_colour_under_transparent_pixels_does_not_bleed(tmp_path, downscale, k1):
    write_transforms(tmp_path, k1=k1)
    pixels = np.where(LEVELS[..., None] > 20, [255, 0, 0, 255], [0, 255, 0, 0]).astype(np.uint8)
    save(tmp_path / "a.png", Image.fromarray(pixels))
    image = load(tmp_path, downscale=downscale).views[0].image()
    assert {tuple(color) for color in image[image[..., 3] > 0, :3]} == {(255, 0, 0)}


@pytest.mark.parametrize("kind", ["colmap", "transforms"])
def test_survey_coordinates_are_recentred_before_rounding(tmp_path, kind):
    x, y, z = shift = np.array([4_512_345.678, 5_612_345.321, 301.123])
    if kind == "colmap":
        write_colmap(tmp_path, pose=f".5 .5 -.5 .5 {2 + y} {3 + z} {-1 - x}", point=POINT + shift)
    else:
        matrix = np.array(MATRIX, float)
        matrix[:3, 3] += shift
        save(tmp_path / "a.png")
        properties = "".join(f"property double {axis}\n" for axis in "xyz")
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex 1\n{properties}end_header\n"
        (tmp_path / "p.ply").write_bytes(header.encode() + (POINT + shift).astype("<f8").tobytes())
        write_transforms(tmp_path, [frame(transform_matrix=matrix.tolist())], ply_file_path="p.ply")
    capture = load(tmp_path)
    assert capture.points.dtype == np.float32
    np.testing.assert_allclose(capture.points[0] + capture.offset, POINT + shift, rtol=0, atol=1e-6)
    assert_lands(capture.views[0], point=capture.points[0])


@pytest.mark.parametrize("size", [(12_000, 9_000), (16_320, 12_240)])
def test_the_header_of_a_phone_s_largest_photo_is_read_in_silence(tmp_path, size):
    write_transforms(tmp_path, [frame("a.pgm")], header={"fl_x": 10_000})
    (tmp_path / "a.pgm").write_bytes(b"P5 %d %d 255 " % size)
    assert load(tmp_path, downscale=10).views[0].camera.width == size[0] // 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("limit", [1000, 5000])
def test_pillow_s_limit_is_neither_felt_nor_changed(tmp_path, monkeypatch, name, limit):
    write_colmap(tmp_path, [name])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert_whole(load(tmp_path), [name])
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("size", [(384, 256), (390, 260), (387, 258)])
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_jpeg_shrunk_by_its_decoder_stays_in_line(tmp_path, monkeypatch, size, is_turned):
    monkeypatch.setattr("jax_splat.io._capture._photo._HUGE_PIXELS", 0)
    write_colmap(tmp_path, ["a.jpg"])
    large = picture().resize(size, Image.Resampling.BICUBIC)
    stored = large.transpose(Image.Transpose.ROTATE_90) if is_turned else large
    save(tmp_path / "images/a.jpg", stored, exif=oriented(6))
    assert_lands(load(tmp_path, downscale=size[0] / 96).views[0])


def test_photos_are_decoded_only_when_needed(tmp_path):
    write_colmap(tmp_path, ["a.png", "b.png"])
    broken = tmp_path / "images/b.png"
    broken.write_bytes(broken.read_bytes()[:100])
    decoded = load(tmp_path).decode()
    np.testing.assert_array_equal(next(decoded)[0][..., 0], LEVELS)
    with pytest.raises(ValueError, match=r"b\.png is damaged"):
        next(decoded)


def test_decode_keeps_the_order_of_an_endless_stream(tmp_path):
    write_colmap(tmp_path, ["a.png", "b.png"])
    save(tmp_path / "images/b.png", picture((48, 32)))
    capture = load(tmp_path)
    decoded = itertools.islice(capture.decode(itertools.cycle(capture.views[::-1])), 50)
    assert [(len(image), mask) for image, mask in decoded] == [(32, None), (64, None)] * 25


def test_decode_works_on_several_photos_at_once(tmp_path, monkeypatch):
    write_colmap(tmp_path, ["a.png", "b.png"])
    both_started = threading.Barrier(2, timeout=60)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(js.io.View, "image", lambda _: both_started.wait())
    assert sorted(arrival for arrival, _ in load(tmp_path).decode()) == [0, 1]
