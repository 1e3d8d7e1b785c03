"""Posed photographs, from COLMAP models and `transforms.json`."""

from jax_splat.io._capture._capture import Capture, View
from jax_splat.io._capture._load import load_capture
from jax_splat.io._capture._point_file import is_point_cloud

__all__ = ["Capture", "View", "is_point_cloud", "load_capture"]
