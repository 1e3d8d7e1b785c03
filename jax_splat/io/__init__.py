"""Scene files and captures."""

from jax_splat.io._capture import Capture, View, is_point_cloud, load_capture
from jax_splat.io._in_frame import load_in_frame
from jax_splat.io._poses import find_poses, is_from_video, needs_poses
from jax_splat.io._scene import info, load, output_format, save
from jax_splat.io._scene_info import SceneInfo

__all__ = [
    "Capture",
    "SceneInfo",
    "View",
    "find_poses",
    "info",
    "is_from_video",
    "is_point_cloud",
    "load",
    "load_capture",
    "load_in_frame",
    "needs_poses",
    "output_format",
    "save",
]
