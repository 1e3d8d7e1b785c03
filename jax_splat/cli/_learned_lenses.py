"""Gives a capture the lenses that were learned along with a scene file."""

import warnings
from pathlib import Path

import jax_splat as js


def load_with_lenses_of(
    scene: Path, capture: Path, downscale: float | None = None, *, undistort: bool = False
) -> "js.io.Capture":
    shrink = 1 if downscale is None else downscale
    return with_lenses_of(scene, js.io.load_capture(capture, downscale=shrink, undistort=undistort))


def with_lenses_of(scene: Path, capture: "js.io.Capture") -> "js.io.Capture":
    cameras = scene.with_name("cameras.json") if scene.name == "scene.ply" else None
    if cameras is None or not cameras.is_file():
        return capture
    try:
        return capture.with_lenses(cameras)
    except ValueError as error:
        warnings.warn(f"using the capture's own lenses, since {error}", stacklevel=1)
        return capture
