"""`jax-splat render`, judged by where known Gaussians land in the files that it writes."""

import json

import jax
import numpy as np
import pytest
from PIL import Image, ImageSequence

import jax_splat as js
from jax_splat.cli import _frames, main

SIZE = ["--width", "80", "--height", "60"]
# A focal length of 30 pixels, 5 units away: 6 pixels to the unit.
FIXED = ["--target", "0", "0", "0", "--fov", "90"]
FRONT = ["--azimuth", "0", "--elevation", "0", "--distance", "5", *FIXED]

# Or each of its operations would compile for each count.
from_activated = jax.jit(js.Gaussians.from_activated)


def save(path, means, *, scale=0.2, colors=1.0, opacity=0.9, antialias=False):
    means = np.array(means, np.float32).reshape(-1, 3)
    ones = np.ones_like(means)
    quats, opacities = np.ones((len(means), 4)), np.full(len(means), opacity)
    scene = from_activated(means, scale * ones, quats, opacities, colors * ones)
    js.io.save(path, scene, antialias=antialias)
    return path


def run(scene, output, *flags):
    return main(["render", str(scene), "-o", str(output), *SIZE, *flags])


def read(path):
    with Image.open(path) as picture:
        return np.asarray(picture).astype(int)


def draw(scene, *flags):
    output = scene.with_suffix(".png")
    assert run(scene, output, "--overwrite", *flags) == 0
    return read(output)


def spot(weights):
    """The centroid, as x and y from the middle of the picture."""
    rows, columns = np.indices(weights.shape) + 0.5
    return np.average(columns, weights=weights) - 40, np.average(rows, weights=weights) - 30


def margins(picture):
    """Left, right, top and bottom."""
    rows, columns = np.nonzero(picture.max(axis=-1) > 40)
    height, width = picture.shape[:2]
    return columns.min(), width - 1 - columns.max(), rows.min(), height - 1 - rows.max()


def ball(count=1000):
    points = np.random.default_rng(0).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.fixture
def axes(tmp_path):
    """Red on +x, green on +y and blue on +z, 2 units out."""
    return save(tmp_path / "axes.ply", 2 * np.eye(3), colors=np.eye(3))


@pytest.mark.parametrize(
    ("up", "red", "green", "blue"),
    [
        ("-y", (12, 0), (0, 12), (0, 0)),
        ("y", (12, 0), (0, -12), (0, 0)),
        ("z", (12, 0), (0, 0), (0, -12)),
        ("-z", (-12, 0), (0, 0), (0, 12)),
        ("x", (0, -12), (-12, 0), (0, 0)),
        ("-x", (0, 12), (12, 0), (0, 0)),
    ],
)
def test_the_up_axis_points_up_and_nothing_is_mirrored(axes, up, red, green, blue):
    picture = draw(axes, *FRONT, "--up", up)
    assert picture.shape == (60, 80, 3)
    spots = [spot(picture[..., channel]) for channel in range(3)]
    np.testing.assert_allclose(spots, [red, green, blue], atol=0.1)


@pytest.mark.parametrize(("flags", "blue"), [([], (0, -12)), (["--up", "-y"], (0, 0))])
def test_the_file_s_up_axis_is_followed_unless_one_is_given(axes, flags, blue):
    js.io.save(axes, js.io.load(axes), up="z")
    np.testing.assert_allclose(spot(draw(axes, *FRONT, *flags)[..., 2]), blue, atol=0.1)


def test_an_spz_in_ply_axes_is_upright_with_the_switch(axes):
    js.io.save(packed := axes.with_suffix(".spz"), js.io.load(axes), spz_ply_axes=True)
    for flags, green in [(["--spz-ply-axes"], (0, 12)), ([], (0, -12))]:
        np.testing.assert_allclose(spot(draw(packed, *FRONT, *flags)[..., 1]), green, atol=0.1)


@pytest.mark.parametrize(
    ("flags", "blue"),
    [
        ("--azimuth 90 --elevation 0 --distance 5", (12, 0)),
        ("--eye -5 0 0", (-12, 0)),
        ("--azimuth 0 --elevation 90 --distance 10", (0, -6)),
        ("--azimuth 90 --elevation 90 --distance 10", (6, 0)),
        ("--eye 0 -3 -2", (0, -30 * np.tan(np.arctan(3 / 2) - np.arctan(3 / 4)))),
    ],
)
def test_camera_flags_place_the_camera(axes, flags, blue):
    picture = draw(axes, *FIXED, *flags.split())
    np.testing.assert_allclose(spot(picture[..., 2]), blue, atol=0.1)


def test_the_printed_camera_gives_the_same_picture(axes, capsys):
    first = draw(axes)
    flags = capsys.readouterr().out.split(" from ")[1].split()
    assert first.max() > 200
    assert np.abs(draw(axes, *flags) - first).max() <= 1


@pytest.mark.parametrize(("size", "center"), [(1, 0), (1e-4, 0), (1e11, 0), (1, 3000)])
def test_a_scene_of_any_size_fills_the_picture_despite_floaters(tmp_path, size, center):
    # The floaters, near and far, are black, so only their effect on the camera shows.
    means = np.concatenate([ball(), 3 * ball(30), 300 * ball(100) + 200])
    colors = np.repeat([[1.0], [0.0]], [1000, 130], axis=0)
    scene = save(tmp_path / "s.ply", size * means + center, scale=0.03 * size, colors=colors)
    left, right, top, bottom = margins(draw(scene))
    assert 1 <= top <= 6
    assert abs(top - bottom) <= 1
    assert abs(left - right) <= 1


def test_a_narrow_picture_is_framed_by_its_width(tmp_path):
    picture = draw(save(tmp_path / "s.ply", ball(), scale=0.03), "--width", "30")
    assert all(1 <= margin <= 3 for margin in margins(picture)[:2])


def test_a_thin_part_of_the_subject_is_not_taken_for_floaters(tmp_path):
    mast = np.linspace([0, -1, 0], [0, -3, 0], 20)
    colors = np.repeat([[0.0, 0, 1], [1, 0, 0]], [1019, 1], axis=0)
    scene = save(tmp_path / "s.ply", np.concatenate([ball(), mast]), scale=0.05, colors=colors)
    assert draw(scene)[..., 0].max() > 100  # Its tip.


@pytest.mark.parametrize(("scale", "opacity"), [(3.0, 0.9), (3.0, 0.03), (0.0, 0.9)])
def test_a_single_gaussian_is_centred(tmp_path, scale, opacity):
    picture = draw(save(tmp_path / "s.ply", [7, 8, 9], scale=scale, opacity=opacity))
    np.testing.assert_allclose(spot(picture[..., 0]), (0, 0), atol=0.1)


def test_backgrounds(tmp_path):
    scene = save(tmp_path / "s.ply", [0, 0, 0], scale=2, colors=[0.8, 0.4, 0], opacity=0.5)
    np.testing.assert_array_equal(draw(scene, "--background", "#203040")[0, 0], [32, 48, 64])
    over_white = draw(scene, *FRONT, "--background", "white")
    np.testing.assert_allclose(over_white[30, 40], [229.5, 178.5, 127.5], atol=1)
    cut_out = draw(scene, *FRONT, "--background", "transparent")
    np.testing.assert_allclose(cut_out[30, 40], [204, 102, 0, 127.5], atol=1)
    assert cut_out[0, 0, 3] == 0


@pytest.mark.parametrize(
    ("marked", "flag", "dimmed"),
    [(False, None, False), (True, None, True), (True, False, False), (False, True, True)],
)
def test_antialiasing_follows_the_file_unless_overridden(tmp_path, marked, flag, dimmed):
    # On a pixel's centre, with a variance equal to the blur: antialiasing halves its opacity.
    mean, scale = [1 / 12, 1 / 12, 0], np.sqrt(0.3) / 6
    scene = save(tmp_path / "s.ply", mean, scale=scale, opacity=0.8, antialias=marked)
    picture = draw(
        scene, *FRONT, *{None: [], True: ["--antialias"], False: ["--no-antialias"]}[flag]
    )
    assert picture.max() == (102 if dimmed else 204)


@pytest.mark.parametrize(("flags", "variance"), [([], 0.5), (["--footprint", "projected"], 0.3)])
def test_a_ply_with_two_scales_is_drawn_as_surfels_unless_overridden(tmp_path, flags, variance):
    # A point on a pixel's centre shows only the footprint's own filter.
    scene = save(tmp_path / "s.ply", [1 / 12, 1 / 12, 0], scale=1e-4, opacity=0.8)
    scene.write_bytes(scene.read_bytes().replace(b"scale_2", b"other"))
    beside = draw(scene, *FRONT, *flags)[30, 41, 0]
    assert beside == pytest.approx(204 * np.exp(-1 / (2 * variance)), abs=1)


@pytest.mark.parametrize("name", ["o.png", "o.GIF", "o.webp"])
def test_an_orbit_goes_once_around(axes, tmp_path, name):
    assert run(axes, tmp_path / name, *FRONT, "--orbit", "4", "--fps", "10") == 0
    with Image.open(tmp_path / name) as animation:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)]
        assert animation.info["duration"] == 100
    red = [
        np.maximum(frame[..., 0].astype(int) - frame[..., 1:].max(-1) - 20, 0) for frame in frames
    ]
    assert len(frames) == 4
    np.testing.assert_allclose([spot(red[0]), spot(red[2])], [(12, 0), (-12, 0)], atol=1)


def test_an_orbit_is_drawn_in_groups_of_one_bounded_size(axes, tmp_path, monkeypatch):
    assert run(axes, tmp_path / "whole", "--orbit", "7") == 0
    sizes, render_group = [], _frames._render_group

    def recording(scene, cameras, *rest):
        sizes.append(len(cameras.focal))
        return render_group(scene, cameras, *rest)

    monkeypatch.setattr(_frames, "_render_group", recording)
    monkeypatch.setattr(_frames, "_BYTES_PER_PIXEL", _frames._GROUP_BYTES * 2 // (7 * 80 * 60))
    (tmp_path / "parts").mkdir()
    assert run(axes, tmp_path / "parts", "--orbit", "7") == 0
    assert sizes == [3, 3, 3]
    names = sorted(path.name for path in (tmp_path / "parts").iterdir())
    assert names == [f"000{index}.png" for index in range(7)]
    for name in names:
        frame = read(tmp_path / "parts" / name)
        np.testing.assert_array_equal(frame, read(tmp_path / "whole" / name))
        assert min(margins(frame)) >= 1


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("o.bmp", "", "end the name in"),
        ("o", "", "end the name in"),
        ("o.jpg", "--orbit 3", "for an animation"),
        ("o.jpg", "--background transparent", "no alpha"),
        ("o.webp", "--width 16384", "16,383"),
        ("o.gif", "--orbit 90000 --width 4000", "into a folder"),
        ("missing/o.png", "", "not a folder"),
        ("o.png", "--background plaid", "--background"),
        ("o.png", "--background #11223344", "--background"),
        ("o.png", "--width 0", "width"),
        ("o.png", "--orbit 0", "--orbit"),
        ("o.png", "--fps 0", "--fps"),
        ("o.png", "--fov 180", "--fov"),
        ("o.png", "--elevation 91", "--elevation"),
        ("o.png", "--distance 0", "--distance"),
        ("o.png", "--target 0 nan 0", "--target"),
        ("o.png", "--eye 1 2 3 --azimuth 0", "--eye replaces"),
        ("o.png", "--eye 1 2 3 --target 1 2 3", "faces nowhere"),
    ],
)
def test_bad_flags_get_one_line_and_write_nothing(axes, tmp_path, capsys, name, flags, cause):
    assert run(axes, tmp_path / name, *flags.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list(tmp_path.iterdir()) == [axes]


def test_a_missing_or_empty_scene_is_named(tmp_path, capsys):
    for scene in (tmp_path / "[red]gone.ply", save(tmp_path / "empty.ply", [])):
        assert run(scene, tmp_path / "o.png") == 1
        assert scene.name in capsys.readouterr().err


def test_existing_files_are_kept_unless_asked(axes, tmp_path, capsys):
    old = tmp_path / "o.jpg"
    old.write_bytes(b"mine")
    assert run(axes, old) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run(axes, tmp_path, "--orbit", "2", "--overwrite") == 1
    assert "empty folder" in capsys.readouterr().err
    assert old.read_bytes() == b"mine"
    assert run(axes, old, "--overwrite") == 0
    assert read(old).shape == (60, 80, 3)


def test_overwrite_replaces_a_folder_s_frames_and_nothing_else(axes, tmp_path, capsys):
    frames = tmp_path / "frames"
    (frames / ".jax-splat-0123456789abcdef.tmp").mkdir(parents=True)  # As a kill leaves it.
    assert run(axes, frames, "--orbit", "4") == 0
    for name in ("0000.png", "2024-holiday.png", "film.mp4"):
        (frames / name).write_bytes(b"mine")
    assert run(axes, frames, "--orbit", "2") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert run(axes, frames, "--orbit", "2", "--overwrite") == 0
    names = sorted(path.name for path in frames.iterdir())
    assert names == ["0000.png", "0001.png", "2024-holiday.png", "film.mp4"]
    assert read(frames / "0000.png").shape == (60, 80, 3)


@pytest.mark.parametrize("name", ["o.gif", "frames"])
def test_an_interrupted_write_leaves_things_as_they_were(axes, tmp_path, monkeypatch, name):
    (tmp_path / "o.gif").write_bytes(b"mine")
    write = Image.Image.save

    def interrupted(*arguments, **settings):
        write(*arguments, **settings)
        raise KeyboardInterrupt

    monkeypatch.setattr(Image.Image, "save", interrupted)
    assert run(axes, tmp_path / name, "--orbit", "4", "--overwrite") == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["axes.ply", "o.gif"]
    assert (tmp_path / "o.gif").read_bytes() == b"mine"


def test_a_trained_scene_stands_upright_and_whole(shared, tmp_path):
    output = tmp_path / "playbot.png"
    assert run(shared / "data/scenes/playbot", output, "--width", "240", "--height", "180") == 0
    picture = read(output)
    assert all(1 <= margin <= 30 for margin in margins(picture))
    # The robot is white and orange, and hovers above dark ground.
    is_orange = (picture[..., 0] > 150) & (picture[..., 2] < 70)
    assert is_orange[:90].sum() > 200 > 20 > is_orange[110:].sum()


def test_a_panorama_shows_what_is_behind_with_a_level_horizon(tmp_path):
    # To the right and behind, and 45° up, for an eye that faces +z with -y up.
    scene = save(tmp_path / "a.ply", [(2, 1 - 8**0.5, -2)], scale=0.1)
    flags = ["--panorama", "--eye", "0", "1", "0", "--target", "0", "-5", "1"]
    np.testing.assert_allclose(spot(draw(scene, *flags)[..., 0]), (30, -15), atol=0.1)
    assert (
        main(["render", str(scene), "-o", str(tmp_path / "b.png"), "--panorama", "--height=9"]) == 0
    )
    assert read(tmp_path / "b.png").shape == (9, 18, 3)
    assert run(scene, tmp_path / "c.png", "--panorama", "--orbit", "3") == 1


def test_a_capture_is_drawn_through_its_true_lens(tmp_path):
    # 120° from the axis, to the right: θ·(1 − 0.02θ²) is 1.9106 focal lengths.
    scene = save(tmp_path / "a.ply", [(3**0.5, 0, 1)], scale=0.1)
    Image.new("RGB", (80, 60), "white").save(tmp_path / "a.png")
    frames = [{"file_path": "a.png", "transform_matrix": np.eye(4).tolist()}]
    lens = {"camera_model": "OPENCV_FISHEYE", "fl_x": 16, "k1": -0.02}
    (tmp_path / "transforms.json").write_text(json.dumps(lens | {"frames": frames}))
    assert (
        main(["render", str(scene), "-o", str(tmp_path / "b.png"), "--capture", str(tmp_path)]) == 0
    )
    np.testing.assert_allclose(spot(read(tmp_path / "b.png")[..., 0]), (30.57, 0), atol=0.1)
