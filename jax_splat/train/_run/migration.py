"""Runs of earlier formats go on with the capture and the extent as they took them."""

import dataclasses

from jax_splat._geometry.extent import extent_of_all
from jax_splat.io import Capture
from jax_splat.train._run.fingerprint import Fingerprint, listing_hash


def capture_as_started(capture: Capture, fingerprint: Fingerprint) -> Capture:
    """Undoes `test_frames` and the other splits that it did not read, if the run had none."""
    if all(view.split is None for view in capture.views):
        return capture
    for kept in (capture.views, [view for view in capture.views if view.split == "train"]):
        views = tuple(dataclasses.replace(view, split=None) for view in kept)
        unsplit = dataclasses.replace(capture, views=views)
        if listing_hash(unsplit) == fingerprint.photos:
            return unsplit
    return capture


def arrays_as_started(capture: Capture) -> Capture:
    """Up to format version 2, a fisheye from arrays ended at 90° like any other."""
    views = [
        dataclasses.replace(view, is_undistorted=True) if view.is_in_memory else view
        for view in capture.views
    ]
    return dataclasses.replace(capture, views=views)


def extent_as_started(capture: Capture) -> float:
    """It recorded none, and counted outliers too."""
    return extent_of_all([view.camera for view in capture.views], capture.points)
