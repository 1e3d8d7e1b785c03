"""Photos and videos of our own making, for the tests of finding poses."""

import functools
import importlib.util
from fractions import Fraction

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

needs_extra = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("pycolmap", "av", "pi_heif"))),
    reason="the poses extra is not installed",
)

WIDTH, HEIGHT, FOCAL = 224, 168, 190.0
# Top left, top right, bottom left, bottom right.
CORNERS = [(220, 30, 30), (30, 200, 30), (30, 30, 220), (200, 200, 200)]


def quadrants(width=96, height=64):
    pixels = np.array(CORNERS, np.uint8).reshape(2, 2, 3)
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST)


def corners(path):
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB"), int)
    height, width = pixels.shape[:2]
    return pixels[height // 4 :: height // 2, width // 4 :: width // 2].reshape(4, 3)


def exif(**tags):
    data = Image.Exif()
    for name, value in tags.items():
        inner = data.get_ifd(ExifTags.IFD.Exif) if name.startswith("Focal") else data
        inner[ExifTags.Base[name]] = value
    return data


def noise(seed, size=(96, 64)):
    cells = np.random.default_rng(seed).integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.NEAREST)


def rotation(index):
    """World from camera. The cameras are level, and look 20° down, which is +y."""
    return Rotation.from_euler("YX", [8 * index - 28, -20], degrees=True).as_matrix()


def position(index):
    return -2 * rotation(index)[:, 2]


@functools.cache
def room_photo(index, stands_at=None):
    """From inside a box whose walls are cut from a block of noise."""
    eye = position(index if stands_at is None else stands_at)
    block = gaussian_filter(np.random.default_rng(0).normal(size=(128,) * 3), 1, mode="wrap")
    x, y = np.meshgrid(np.arange(WIDTH) + 0.5 - WIDTH / 2, np.arange(HEIGHT) + 0.5 - HEIGHT / 2)
    rays = np.stack([x, y, np.full_like(x, FOCAL)], axis=-1) @ rotation(index).T
    walls = np.where(rays > 0, [1.2, 0.6, 1.2], [-1.2, -2, -3])
    points = eye + rays * ((walls - eye) / rays).min(-1, keepdims=True)
    levels = map_coordinates(block, np.moveaxis(30 * points, -1, 0), order=1, mode="grid-wrap")
    return Image.fromarray(np.clip(128 + 450 * levels, 0, 255).astype(np.uint8)).convert("RGB")


def write_photos(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        image.save(folder / f"{index}.jpg", quality=95)
    return folder


def write_video(path, images, *, codec="libx264", pixels="yuv420p", times=None, setup=None):
    """`times` are in tenths of a second. A sound track comes first, if the format has room."""
    import av

    with av.open(str(path), "w") as container:
        sound = None if path.suffix == ".h264" else container.add_stream("aac", 8000)
        options = {"preset": "ultrafast", "crf": "10", "g": "10"}
        stream = container.add_stream(codec, 10, options | {"x265-params": "log-level=none"})
        stream.width, stream.height, stream.pix_fmt = *images[0].size, pixels
        if setup is not None:
            setup(stream)
        if sound is not None:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f4"), "fltp", "mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence) + sound.encode())
        context = stream.codec_context
        for image, time in zip(images, times or range(len(images)), strict=True):
            frame = av.VideoFrame.from_image(image).reformat(
                format=pixels,
                dst_colorspace=context.colorspace if context.colorspace in (1, 9) else None,
                dst_color_range=context.color_range or 1,
            )
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
