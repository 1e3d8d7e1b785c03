"""Scene files and captures."""

from jax_splat.io._scene import info, load, output_format, save
from jax_splat.io._scene_info import SceneInfo
from jax_splat.io.capture import Capture, View, load_capture

__all__ = [
    "Capture",
    "SceneInfo",
    "View",
    "info",
    "load",
    "load_capture",
    "output_format",
    "save",
]
