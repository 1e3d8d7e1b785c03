"""A scene with no symmetry, photos of it, and what `js.render` makes of it."""

import json

import jax
import numpy as np
from PIL import Image

import jax_splat as js

MEANS = np.array([[-0.9, 0.2, 0.5], [0.8, -0.3, 0.4], [0.3, 0.6, -0.6], [-0.3, -0.7, -0.3]])
COLORS = np.array([[1, 0.1, 0.1], [0.1, 1, 0.1], [0.2, 0.3, 1], [1, 1, 1]])
BACKGROUND = (0.2, 0.0, 0.4)
FOV_DEGREES = 40
# Eye, target and up of each photo. The second is rolled.
PHOTOS = [((0, -4, 1), (0, 0, 0), (0, 0, 1)), ((4, 1, 2), (0, 0.2, 0), (0, 0.4, 1))]
NAMES = ["<img src=x onerror=alert(1)>.png", "{1 + 1} *b* `c` &amp;.png"]


def blobs(colors=COLORS, shift=0.0, size=1.0):
    quats = np.random.default_rng(0).normal(size=(4, 4))
    scales = size * np.tile([0.3, 0.2, 0.12], (4, 1))
    return js.Gaussians.from_activated(size * MEANS + shift, scales, quats, np.full(4, 0.9), colors)


def camera(photo, width, height, fov_degrees=FOV_DEGREES):
    return js.Camera.look_at(*PHOTOS[photo], fov_degrees=fov_degrees, height=height, width=width)


@jax.jit
def _render(scene, camera):
    return js.render(scene, camera, background=BACKGROUND, depth="center", normal=True)


def rendering(scene, camera):
    return jax.tree.map(np.array, _render(scene, camera))


def write_capture(folder, cameras=None, shift=(0, 0, 0)):
    """Square photos, by default from PHOTOS."""
    folder.mkdir(exist_ok=True)
    cameras = cameras or [camera(photo, 16, 16) for photo in range(len(PHOTOS))]
    frames = []
    for index, each in enumerate(cameras):
        name = NAMES[index] if index < len(NAMES) else f"{index}.png"
        Image.new("RGB", (16, 16)).save(folder / name)
        pose = np.linalg.inv(np.asarray(each.camera_from_world, np.float64)) * [1, -1, -1, 1]
        pose[:3, 3] += shift
        frames.append({"file_path": name, "transform_matrix": pose.tolist()})
    header = {"camera_angle_x": np.radians(FOV_DEGREES), "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(header))
    return folder
