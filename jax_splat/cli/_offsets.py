"""Moves a capture into the frame of a scene file whose offset differs."""

import dataclasses

import numpy as np

import jax_splat as js
from jax_splat._geometry.framing import Vector


def capture_in_frame(capture: "js.io.Capture", offset: Vector) -> "js.io.Capture":
    """The capture in coordinates from which `offset` was taken, instead of its own."""
    shift = capture.offset - offset
    views = []
    for photo in capture.views:
        old = photo.camera
        pose = np.array(old.camera_from_world, np.float64)
        pose[:3, 3] -= pose[:3, :3] @ shift
        camera = dataclasses.replace(old, camera_from_world=pose.astype(np.float32))
        views.append(dataclasses.replace(photo, camera=camera))
    points = (capture.points + shift).astype(np.float32)
    return dataclasses.replace(capture, views=tuple(views), points=points, offset=offset)
