"""Posed photographs, from COLMAP models and `transforms.json`."""

from jax_splat.io._capture._capture import Capture, View
from jax_splat.io._capture._load import load_capture

__all__ = ["Capture", "View", "load_capture"]
