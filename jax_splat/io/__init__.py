"""Scene files and captures."""

from jax_splat.io._capture import Capture, View, is_point_cloud, load_capture
from jax_splat.io._in_frame import load_in_frame
from jax_splat.io._scene import info, load, output_format, save
from jax_splat.io._scene_info import SceneInfo

__all__ = [
    "Capture",
    "SceneInfo",
    "View",
    "info",
    "is_point_cloud",
    "load",
    "load_capture",
    "load_in_frame",
    "output_format",
    "save",
]
