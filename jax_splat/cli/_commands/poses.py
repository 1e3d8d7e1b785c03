"""`jax-splat poses`: a capture from a video or a folder of photos."""

from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat.cli._flags import Count, Lens, Switch


def poses(
    source: Annotated[Path, tyro.conf.arg(metavar="INPUT")],
    /,
    *,
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="CAPTURE")],
    lens: Lens = None,
    frames: Count = None,
    max_side: Count = None,
    resume: Switch = False,
    overwrite: Switch = False,
) -> None:
    """Find the camera poses of a video or a folder of photos.

    Args:
        source: A video, or a folder of photos. It is never written to.
        output: The folder for the COLMAP capture.
        lens: pinhole unless given, which allows for slight distortion.
        frames: The most to take from a video. By default from 60 to 1,000, by its length.
        max_side: Larger pictures are shrunk. By default 1,920 for video and 4,096 for photos.
        resume: Accepts a finished capture of the same input as it is.
        overwrite: Replaces the folder's capture, once the new one is whole.
    """
    js.io.find_poses(
        source,
        output,
        lens=lens,
        frames=frames,
        max_side=max_side,
        resume=resume,
        overwrite=overwrite,
    )
