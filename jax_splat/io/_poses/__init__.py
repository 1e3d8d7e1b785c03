"""From a video or a folder of photos to a COLMAP capture, with pycolmap."""

from jax_splat.io._poses._find import find_poses
from jax_splat.io._poses._inputs import needs_poses
from jax_splat.io._poses._record import is_from_video

__all__ = ["find_poses", "is_from_video", "needs_poses"]
