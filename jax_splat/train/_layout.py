"""Where a capture's cameras stand, and which of them are held out."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float64

from jax_splat.io import Capture, View

_MARGIN = 1.1


def split_views(capture: Capture, test_every: int = 8) -> tuple[list[View], list[View]]:
    """The views to train on, and those to hold out.

    Those are the capture's own test views, or else its validation views, or else every
    `test_every`th by name. Nothing is held out with 0, or if nothing would be left to train on.
    """
    views = list(capture.views)
    marked = next((name for name in ("test", "val") if any(v.split == name for v in views)), None)
    if marked:
        training = [view for view in views if view.split in ("train", None)]
        held_out = [view for view in views if view.split == marked]
    else:
        training = [view for i, view in enumerate(views) if i % max(test_every, 1)]
        held_out = views[:: max(test_every, 1)]
    return (training, held_out) if training and test_every else (views, [])


def poses_of(views: Sequence[View]) -> Float64[np.ndarray, "V 4 4"]:
    """World from camera."""
    poses = jax.device_get([view.camera.camera_from_world for view in views])
    return np.linalg.inv(np.array(poses, np.float64))


def extent_of(capture: Capture) -> float:
    """A little more than how far the furthest camera stands from the cameras' middle."""
    positions = poses_of(capture.views)[:, :3, 3]
    middle = positions.mean(axis=0)
    spread = _MARGIN * np.linalg.norm(positions - middle, axis=1).max()
    # Cameras that hardly move, as on a tripod, say nothing about the size of what they see.
    distances = np.linalg.norm(capture.points - middle, axis=1)
    extent = max(spread, np.median(distances) / 4 if len(distances) else 0)
    is_rounding = extent <= 1e-5 * np.abs(positions).max()
    return 1.0 if is_rounding else float(np.float32(extent))
