"""Posed photographs, from COLMAP models and `transforms.json`."""

from jax_splat.io._capture._capture import Capture, View
from jax_splat.io._capture._image_file import opened
from jax_splat.io._capture._load import load_capture
from jax_splat.io._capture._locate import holds_capture, poses_nearby
from jax_splat.io._capture._photo import Photo, uprighting
from jax_splat.io._capture._point_file import is_point_cloud
from jax_splat.io._capture._text import listing

__all__ = ["Capture", "View", "is_point_cloud", "load_capture"]
# For finding poses.
__all__ += ["Photo", "holds_capture", "listing", "opened", "poses_nearby", "uprighting"]
