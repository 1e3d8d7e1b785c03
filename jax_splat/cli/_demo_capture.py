"""The demo's capture: pictures of its scene with their alpha, and a `transforms.json`."""

from pathlib import Path

import numpy as np

import jax_splat as js
from jax_splat._base.output import write_json
from jax_splat._geometry.framing import directions, unit_vector
from jax_splat.cli._demo_scene import knot_on_plate
from jax_splat.cli._frames import render_frames
from jax_splat.cli._pictures import Destination

_SIDE = 192
_TRAINING_VIEWS = 60
_HELD_OUT_AZIMUTHS, _HELD_OUT_ELEVATIONS = (20, 110, 200, 310), (18, 30, 24, 45)
# The cameras of a transforms.json have y up and look along −z.
_AXIS_SIGNS = np.array([1, -1, -1, 1])


def write_capture(folder: Path) -> None:
    """It has no points, so training starts with no knowledge of the scene."""
    # Steps of the golden angle spread the views evenly.
    index = np.arange(_TRAINING_VIEWS)
    azimuths = np.append(137.5 * index, _HELD_OUT_AZIMUTHS)
    elevations = np.append(3 + 65 * index / _TRAINING_VIEWS, _HELD_OUT_ELEVATIONS)
    eyes, up = 4.4 * directions(azimuths, elevations, "-y"), unit_vector("-y")
    cameras = js.Camera.look_at(eyes, (0, 0.1, 0), up, fov_degrees=32, height=_SIDE, width=_SIDE)

    folder.mkdir(parents=True, exist_ok=True)
    names = [f"view-{number:02}.png" for number in range(len(eyes))]
    pictures = render_frames(knot_on_plate(), cameras, None, js.Options())
    for name, picture in zip(names, pictures, strict=True):
        Destination(folder / name).write(iter([picture]))
    poses = np.linalg.inv(np.asarray(cameras.camera_from_world, np.float64)) * _AXIS_SIGNS
    frames = [
        {"file_path": name, "transform_matrix": pose.tolist()}
        for name, pose in zip(names, poses, strict=True)
    ]
    header = {"fl_x": float(cameras.focal[0, 0]), "test_filenames": names[_TRAINING_VIEWS:]}
    write_json(folder / "transforms.json", header | {"frames": frames})
