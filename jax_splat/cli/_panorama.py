"""The camera of `jax-splat render --panorama`."""

import dataclasses
import math

import numpy as np

import jax_splat as js
from jax_splat._geometry.framing import AZIMUTH, Axis, Subject, angles, directions, unit_vector

_Point = tuple[float, float, float] | None
_WIDTH = 2048


def panorama_size(height: int | None, width: int | None) -> tuple[int, int]:
    """A side that is left open makes the picture twice as wide as it is high."""
    if width is None:
        width = _WIDTH if height is None else 2 * height
    return (width + 1) // 2 if height is None else height, width


def panorama_camera(
    subject: Subject,
    eye: _Point,
    target: _Point,
    azimuth: float | None,
    up: Axis,
    height: int,
    width: int,
) -> js.Camera:
    """The whole sphere, with a level horizon, and the target in the middle column."""
    position = subject.middle() if eye is None else np.array(eye)
    if target is not None and azimuth is not None:
        raise ValueError("--target and --azimuth both turn a panorama: leave one out.")
    if target is not None or eye is not None:
        azimuth = angles(position - (subject.middle() if target is None else target), up)[0]
    outward = directions(np.array(AZIMUTH if azimuth is None else azimuth), 0, up)
    size = {"height": height, "width": width}
    camera = js.Camera.look_at(
        np.zeros(3), -outward, unit_vector(up), fov_degrees=180, model="equirectangular", **size
    )
    camera = dataclasses.replace(camera, focal=(width / math.tau, height / math.pi))
    return js.transform(camera, translation=position)
