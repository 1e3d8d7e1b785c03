"""Which frames are taken from a video, and how they look."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageFilter
from pose_inputs import CORNERS, corners, needs_extra, noise, quadrants, write_video

pytestmark = [needs_extra, pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture
def pick(tmp_path):
    from jax_splat.io._poses._frames import copy_frames

    def picked(video, intervals=None, max_side=1920):
        (camera,) = copy_frames(video, tmp_path, intervals, max_side, lambda *_: None)
        return [tmp_path / name for name in camera["names"]]

    return picked


def numbers(paths):
    return [int(path.stem.removeprefix("frame_")) for path in paths]


def blurred(image, radius):
    return image.filter(ImageFilter.GaussianBlur(radius))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "no timestamps.h264", "12:30.mov"])
def test_the_sharpest_frame_of_each_interval_is_taken_at_any_frame_rate(tmp_path, pick, name):
    sharp = [1, 4, 11]
    images = [blurred(noise(n), 0 if n in sharp else 1.5) for n in range(12)]
    video = write_video(tmp_path / name, images, times=[n * n for n in range(12)])
    assert numbers(pick(video, 3)) == sharp


def test_a_standstill_gives_its_sharpest_frame_and_a_blank_none(tmp_path, pick):
    still = [blurred(noise(0, (256, 256)), radius) for radius in (1, 1, 0, 1)]
    images = [Image.new("RGB", (256, 256)), *still, noise(1, (256, 256))]
    assert numbers(pick(write_video(tmp_path / "a.mp4", images))) == [3, 5]


def test_a_slow_pan_is_no_standstill(tmp_path, pick):
    wall = noise(0, (640, 128))
    images = [wall.crop((n, 0, n + 512, 128)) for n in range(40)]
    assert np.diff([0, *numbers(pick(write_video(tmp_path / "a.mp4", images))), 40]).max() <= 10


def test_a_walk_under_a_steady_horizon_is_no_standstill(tmp_path, pick):
    images = [noise(n, (256, 256)).point(lambda level: level // 5) for n in range(5)]
    for image in images:
        image.paste("white", (0, 0, 256, 96))
    assert numbers(pick(write_video(tmp_path / "a.mp4", images))) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("seconds", "expected"), [(12, 60), (30, 90), (60, 120)])
def test_a_longer_video_gives_more_frames(tmp_path, pick, seconds, expected):
    times = np.linspace(0, 10 * seconds, 120).round().astype(int).tolist()
    video = write_video(tmp_path / "a.mp4", [noise(n, (32, 32)) for n in range(120)], times=times)
    assert len(pick(video)) == expected


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_stand_as_a_player_shows_them(tmp_path, pick, degrees, mirrored):
    # A player turns the stored picture counter-clockwise, and then mirrors it.
    shown = quadrants().transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else quadrants()
    video = write_video(
        tmp_path / "a.mov",
        [shown.rotate(-degrees, expand=True)],
        setup=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    (frame,) = pick(video, max_side=48)
    assert Image.open(frame).size == (48, 32)
    np.testing.assert_allclose(corners(frame), CORNERS, atol=6)


def test_pixels_come_out_square(tmp_path, pick):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    (frame,) = pick(write_video(tmp_path / "a.mp4", [quadrants()], setup=setup))
    assert Image.open(frame).size == (128, 64)


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, *tag) for tag in tags.items()]


@pytest.mark.parametrize("color_range", [1, 2])
def test_the_matrix_and_the_range_of_the_colours_are_honoured(tmp_path, pick, color_range):
    setup = tagged(colorspace=1, color_range=color_range)
    (frame,) = pick(write_video(tmp_path / "a.mp4", [quadrants()], setup=setup))
    np.testing.assert_allclose(corners(frame), CORNERS, atol=4)


# In Rec. 2020: Rec. 709's red at 100 nits, black, diffuse white at 203 nits, and 1,000 nits.
@pytest.mark.parametrize(
    ("transfer", "signal"),
    [
        pytest.param(18, [(149, 51, 25), (0,) * 3, (191,) * 3, (255,) * 3], id="HLG"),
        pytest.param(16, [(118, 69, 45), (0,) * 3, (148,) * 3, (192,) * 3], id="PQ"),
    ],
)
def test_hdr_gets_ordinary_colours_and_keeps_its_highlights(tmp_path, pick, transfer, signal):
    pixels = np.array(signal, np.uint8).reshape(2, 2, 3)
    video = write_video(
        tmp_path / "a.mov",
        [Image.fromarray(pixels).resize((96, 64), Image.Resampling.NEAREST)] * 4,
        codec="libx265",
        pixels="yuv420p10le",
        setup=tagged(colorspace=9, color_primaries=9, color_trc=transfer, color_range=1),
    )
    red, black, white, peak = corners(pick(video, max_side=71)[0])
    assert red[1] < red[0] / 3  # The signal itself is paler.
    assert black.max() < 5 and 150 < white.min() < peak.min() - 40


def test_a_video_that_is_cut_short_gives_what_it_has(tmp_path, pick):
    def setup(stream):
        stream.container.container_options["movflags"] = "faststart"

    video = write_video(tmp_path / "a.mp4", [noise(n) for n in range(20)], setup=setup)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.warns(UserWarning, match="of its 20 frames are whole"):
        assert 5 < len(pick(video)) < 12


def zero_frames(video, lost):
    import av

    data = bytearray(video.read_bytes())
    with av.open(str(video)) as container:
        for packet in list(container.demux(video=0))[lost]:
            data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    video.write_bytes(data)
    return video


def test_frames_that_depend_on_a_damaged_one_are_passed_over(tmp_path, pick):
    def setup(stream):
        stream.codec_context.options["x264-params"] = "scenecut=0"  # A key frame every tenth.

    video = write_video(tmp_path / "a.mp4", [noise(n) for n in range(100)], setup=setup)
    with pytest.warns(UserWarning, match="only 97 of its 100 frames are whole"):
        assert numbers(pick(zero_frames(video, slice(7, 8)), 100)) == [*range(7), *range(10, 100)]
    with pytest.raises(ValueError, match="no frame is whole"):
        pick(zero_frames(video, slice(100)))


def test_what_is_no_video_is_refused(tmp_path, pick):
    video = write_video(tmp_path / "a.mp4", [noise(n) for n in range(5)])
    for data in (b"", b"text", video.read_bytes()[:2000]):
        video.write_bytes(data)
        with pytest.raises(ValueError, match=r"a\.mp4 cannot be read as a video"):
            pick(video)
