"""Scene files and captures."""

from jax_splat.io._scene import info, load, save
from jax_splat.io._scene_info import SceneInfo

__all__ = [
    "SceneInfo",
    "info",
    "load",
    "save",
]
