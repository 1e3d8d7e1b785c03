"""A capture that trains in seconds: nine small photos of a few blobs."""

import json

import jax
import numpy as np
from PIL import Image

import jax_splat as js

HEIGHT, WIDTH, FOCAL = 24, 32, 40.0
NAMES = [f"{index}.png" for index in range(9)]


def blobs():
    random = np.random.default_rng(0)
    means, colors = random.uniform(-0.5, 0.5, (30, 3)), random.uniform(0.2, 1, (30, 3))
    scales, quats = random.uniform(0.08, 0.16, (30, 3)), random.normal(size=(30, 4))
    return js.Gaussians.from_activated(means, scales, quats, np.full(30, 0.9), colors)


def pose(index):
    """World from camera, with y up and z back as in a transforms.json."""
    cos, sin = np.cos(0.7 * index), np.sin(0.7 * index)
    return np.array([[cos, 0, sin, 3 * sin], [0, 1, 0, 0], [-sin, 0, cos, 3 * cos], np.eye(4)[3]])


def write(folder, *, scene=None, names=NAMES, sizes=None, origin=(0, 0, 0), points=30):
    """`origin` is where the scene stands in the capture's original coordinates."""
    scene, frames, draw = blobs() if scene is None else scene, [], jax.jit(js.render)
    sizes = sizes or [(HEIGHT, WIDTH)] * len(names)
    largest = np.max(sizes, axis=0)
    for index, (name, (height, width)) in enumerate(zip(names, sizes, strict=True)):
        camera = js.Camera.from_matrices(
            world_from_camera=pose(index),
            intrinsics=(FOCAL, FOCAL, width / 2, height / 2),
            axes="opengl",
            height=largest[0],
            width=largest[1],
        )
        levels = np.clip(np.asarray(draw(scene, camera).image)[:height, :width], 0, 1)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(255 * levels).astype(np.uint8)).save(folder / name)
        matrix = pose(index)
        matrix[:3, 3] += origin
        frames.append({"file_path": name, "transform_matrix": matrix.tolist()})
    header = "".join(f"property double {axis}\n" for axis in "xyz")
    with (folder / "points.ply").open("w") as file:
        file.write(f"ply\nformat ascii 1.0\nelement vertex {points}\n{header}end_header\n")
        np.savetxt(file, np.asarray(scene.means, np.float64)[:points] + origin)
    transforms = {"fl_x": FOCAL, "ply_file_path": "points.ply", "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(transforms))
    return folder
