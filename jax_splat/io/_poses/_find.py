"""`find_poses`: checks what is asked for, and runs the stages unless the capture is there."""

import importlib.util
import os
from pathlib import Path
from typing import Any, Literal, get_args

from jax_splat._base.arguments import argument, check_range
from jax_splat._base.checks import MAX_SIDE, static_int
from jax_splat._base.lock import locked
from jax_splat._base.text import say
from jax_splat.io._capture import poses_nearby
from jax_splat.io._messages import warn
from jax_splat.io._poses._inputs import LEAST_PHOTOS, find_input
from jax_splat.io._poses._record import Record
from jax_splat.io._poses._stages import Stages
from jax_splat.io._poses._workspace import Workspace

Lens = Literal["pinhole", "fisheye", "equirectangular"]

_VIDEO_SIDE, _PHOTO_SIDE = 1920, 4096
_MAX_FRAMES = 100_000


def find_poses(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    lens: Lens | None = None,
    frames: int | None = None,
    max_side: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Makes a COLMAP capture in `output` from a video or a folder of photos, and gives its path.

    It needs the `poses` extra. A call that was stopped or failed keeps its finished stages, and the
    next call for the same capture goes on from them.

    Args:
        lens: "pinhole" unless given, which allows for slight distortion.
        frames: The most to take from a video. By default from 60 to 1,000, by its length.
        max_side: Larger pictures are shrunk. By default 1,920 for video and 4,096 for photos.
        resume: Accepts a finished capture of the same input as it is.
        overwrite: Replaces a capture that is not resumed, once the new one is whole.
        quiet: Prints nothing, and shows no progress bar.

    Raises:
        ImportError: The extra is not installed.
        ValueError: The input or the folder is refused, or too few pictures could be posed.
        ChildProcessError: pycolmap has crashed.
    """
    options = _checked_options(lens, frames, max_side)
    path, space = Path(os.path.expanduser(source)), Workspace(Path(os.path.expanduser(output)))
    found = find_input(path)
    if frames is not None and not found.is_video:
        raise ValueError(
            f"{argument('frames')} is for a video, and {path} has photos: leave it out."
        )
    space.check_apart_from(path)
    wanted = Record(found.fingerprint(), found.is_video, options)
    if not space.path.exists():
        _check_installed()
        space.path.mkdir(parents=True)
    with locked(space.path, "finding poses"):
        if space.is_finished(wanted, resume=resume, overwrite=overwrite):
            say(f"Keeping the poses in {space.path}.", quiet=quiet)
        else:
            _check_installed()
            if path.is_dir() and (advice := poses_nearby(path)):
                warn(path, f"finding poses anew, though it may have some. {advice}")
            side = _VIDEO_SIDE if found.is_video else _PHOTO_SIDE
            record = space.start(wanted, {"lens": "pinhole", "max_side": side}, resume=resume)
            Stages(found, space, record, quiet).run()
    return space.path


def _checked_options(lens: str | None, frames: int | None, max_side: int | None) -> dict[str, Any]:
    if lens not in (None, *get_args(Lens)):
        raise ValueError(f"{argument('lens')} is {lens!r}: pass {' or '.join(get_args(Lens))}.")
    check_range("frames", frames, LEAST_PHOTOS, _MAX_FRAMES)
    check_range("max_side", max_side, 64, MAX_SIDE)
    numbers = {"frames": frames, "max_side": max_side}
    return {"lens": lens} | {name: x and static_int(name, x, 0) for name, x in numbers.items()}


def _check_installed() -> None:
    if missing := [n for n in ("pycolmap", "av", "pi_heif") if not importlib.util.find_spec(n)]:
        raise ImportError(
            f'finding poses needs {" and ".join(missing)}: run pip install ".[poses]" in '
            "jax-splat's source folder."
        )
