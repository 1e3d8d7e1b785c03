"""Tiny captures in which one known point lands on one known pixel.

The camera stands at (1, 2, 3) and looks along +x with +z up, so it sees POINT at (1, -0.5, 4).
With a focal length of 80 and the centre at (48, 32), that is PIXEL.
"""

import json
import struct
import warnings

import numpy as np
from PIL import Image

import jax_splat as js

SIZE = (96, 64)
POINT = (5.0, 1.0, 3.5)
PIXEL = (68.0, 22.0)
QUAT, TRANSLATION = (0.5, 0.5, -0.5, 0.5), (2.0, 3.0, -1.0)
POSE = " ".join(map(str, QUAT + TRANSLATION))
MATRIX = [[0, 0, -1, 1], [-1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]]
INTRINSICS = {"w": 96, "h": 64, "fl_x": 80, "fl_y": 80, "cx": 48, "cy": 32}
CAMERA = "1 PINHOLE 96 64 80 80 48 32"


def spot(size=SIZE, pixel=None):
    """Levels from 0 to 1, with a bright spot where POINT lands."""
    x, y = np.multiply(PIXEL, size) / SIZE if pixel is None else pixel
    squared = (np.arange(size[0]) + 0.5 - x) ** 2 + (np.arange(size[1])[:, None] + 0.5 - y) ** 2
    return np.exp(-squared / 8)


def picture(size=SIZE, pixel=None):
    return Image.fromarray(np.rint(255 * spot(size, pixel)).astype(np.uint8)).convert("RGB")


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture() if image is None else image).save(path, **{"quality": 100, **options})


def write_text_model(folder, names=("a.png",), camera=CAMERA, pose=POSE, point=POINT):
    folder.mkdir(parents=True, exist_ok=True)
    images = "".join(f"{i} {pose} 1 {name}\n68.0 22.0 7\n" for i, name in enumerate(names))
    files = {
        "cameras": f"# Number of cameras: 1\n{camera}\n",
        "images": f"# Number of images: {len(names)}, mean observations per image: 1\n{images}",
        "points3D": f"# Number of points: 1\n7 {' '.join(map(str, point))} 255 51 0 0.5 0 0\n",
    }
    for stem, text in files.items():
        (folder / f"{stem}.txt").write_text(text, encoding="utf-8")


def write_binary_model(folder, names=("a.png",), encoding="utf-8"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cameras.bin").write_bytes(struct.pack("<QIiQQ4d", 1, 1, 1, *SIZE, 80, 80, 48, 32))
    images = struct.pack("<Q", len(names))
    for index, name in enumerate(names):
        images += struct.pack("<I7dI", index, *QUAT, *TRANSLATION, 1) + name.encode(encoding)
        images += struct.pack("<xQ2dQ", 1, *PIXEL, 7)
    (folder / "images.bin").write_bytes(images)
    point = struct.pack("<QQ3d3BdQII", 1, 7, *POINT, 255, 51, 0, 0.5, 1, 0, 0)
    (folder / "points3D.bin").write_bytes(point)


def write_colmap(root, names=("a.png",), *, binary=False, **options):
    """Writes sparse/0 and the photos, and returns the model's folder."""
    (write_binary_model if binary else write_text_model)(root / "sparse/0", names, **options)
    for name in names:
        save(root / "images" / name)
    return root / "sparse/0"


def frame(file_path="a.png", **fields):
    return {"file_path": file_path, "transform_matrix": MATRIX, **fields}


def write_transforms(root, frames=None, *, header=INTRINSICS, name="transforms.json", **fields):
    """Without `frames`, writes one frame and its photo."""
    if frames is None:
        frames = [frame()]
        save(root / "a.png")
    (root / name).write_text(json.dumps({**header, **fields, "frames": frames}, indent=1))
    return root / name


def load(path, *, warns=(), **options):
    """Loads a capture, which must give exactly one warning for each text in `warns`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        capture = js.io.load_capture(path, **options)
    messages = [str(warning.message) for warning in caught]
    assert len(messages) == len(warns), messages
    for text, message in zip(warns, messages, strict=True):
        assert text in message
    return capture


def project(camera, points):
    pose = np.asarray(camera.camera_from_world, np.float64)
    seen = np.asarray(points) @ pose[:3, :3].T + pose[:3, 3]
    rays = seen[..., :2] / seen[..., 2:]
    if camera.model == "fisheye":
        length = np.linalg.norm(rays, axis=-1, keepdims=True)
        rays *= np.arctan(length) / length
    return rays * np.asarray(camera.focal) + np.asarray(camera.center)


def centroid(image):
    weights = np.maximum(image[..., 0] - 8.0, 0)  # Above the noise of JPEG.
    rows, columns = np.indices(weights.shape) + 0.5
    return np.average(columns, weights=weights), np.average(rows, weights=weights)


def assert_lands(view, pixel=PIXEL, point=POINT):
    """The camera puts `point` on `pixel`, and the photo's spot is there too."""
    image = view.image()
    assert image.dtype == np.uint8
    assert image.shape[:2] == (view.camera.height, view.camera.width)
    np.testing.assert_allclose(project(view.camera, point), pixel, atol=1e-3)
    np.testing.assert_allclose(centroid(image), pixel, atol=0.05)


def assert_whole(capture, names=("a.png",)):
    assert [view.name for view in capture.views] == list(names)
    for view in capture.views:
        assert_lands(view)


def assert_has_the_point(capture):
    np.testing.assert_array_equal(capture.points, [POINT])
    np.testing.assert_allclose(capture.point_colors, [[1, 0.2, 0]], atol=1e-6)
