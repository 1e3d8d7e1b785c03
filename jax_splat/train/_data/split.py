"""Which photos are trained on, and which are held out."""

from jax_splat.io import Capture, View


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


def scored_views(capture: Capture, test_every: int) -> tuple[list[View], bool]:
    """The held-out views, or else all, and which of the two. Outliers are never scored."""
    outliers = set(capture.outliers)
    held_out = [view for view in split_views(capture, test_every)[1] if view not in outliers]
    return held_out or [view for view in capture.views if view not in outliers], bool(held_out)
