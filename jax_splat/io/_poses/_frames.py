"""Picks a video's frames: the sharpest of each interval, and one of each standstill."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.error import FFmpegError
from av.video.reformatter import VideoReformatter
from jaxtyping import Float32, UInt8
from PIL import Image

from jax_splat.io._poses._display import Display
from jax_splat.io._poses._photos import save_jpeg
from jax_splat.io._poses._progress import Show
from jax_splat.io._poses._video import Video, unreadable

# The default number of intervals, against the video's length.
_SECONDS, _INTERVALS = (20, 100, 1000), (60, 300, 1000)
# Sharpness is measured at this size, where noise has averaged out and blur has not.
_MEASURED_SIDE = 960
# At this size blur hardly shows, and a shift by 1% of the picture does.
_THUMBNAIL = (32, 32)
_SAME_VIEW_CORRELATION = 0.9


class _Candidate(NamedTuple):
    number: int
    frame: av.VideoFrame
    gray: UInt8[np.ndarray, "H W"]
    sharpness: float


def copy_frames(
    path: Path, folder: Path, intervals: int | None, max_side: int, show: Show
) -> list[dict[str, Any]]:
    """As `copy_photos`. It holds a few frames at a time, however long the video is."""
    video = Video(path)
    intervals = intervals or round(np.interp(video.seconds, _SECONDS, _INTERVALS))
    count, names = max(1, video.count), []
    # Intervals have equally many frames, so a varying rate leaves none empty.
    groups = itertools.groupby(
        _measured(video, show), lambda one: min(one.number, count - 1) * intervals // count
    )
    display = None
    for best in _without_repeats(_sharpest(group) for _, group in groups):
        names.append(f"frame_{best.number:0{max(6, len(str(count)))}}.jpg")
        try:
            display = display or Display(best.frame, video.pixel_aspect, max_side)
            save_jpeg(display.picture(best.frame), folder / names[-1])
        except FFmpegError as error:
            raise unreadable(path, error.strerror) from None
    return [{"names": names, "focal": None}]


def _measured(video: Video, show: Show) -> Iterator[_Candidate]:
    reformatter = VideoReformatter()
    for number, frame in video.frames():
        show(number, video.count)
        shrink = max(1, max(frame.width, frame.height) / _MEASURED_SIDE)
        width, height = (max(3, round(side / shrink)) for side in (frame.width, frame.height))
        gray = reformatter.reformat(frame, width, height, "gray", interpolation="AREA").to_ndarray()
        yield _Candidate(number, frame, gray, _sharpness(gray))


def _sharpness(gray: UInt8[np.ndarray, "H W"]) -> float:
    """The variance of the Laplacian."""
    x = gray.astype(np.float32)
    return float(
        np.var(x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1])
    )


def _sharpest(candidates: Iterable[_Candidate]) -> _Candidate:
    return max(candidates, key=lambda one: one.sharpness)


def _without_repeats(candidates: Iterable[_Candidate]) -> Iterator[_Candidate]:
    """Views from one spot add time and no depth, and held-out ones would flatter the scores."""
    first, views = None, 0

    def view_of(candidate: _Candidate) -> int:
        nonlocal first, views
        edges = _edges(candidate.gray)
        # Against the view's first frame, or a slow walk would pass for one long standstill.
        if first is None or first @ edges < _SAME_VIEW_CORRELATION:
            first, views = edges, views + 1
        return views

    # A blank frame, as in a fade, has no features.
    shown = (candidate for candidate in candidates if candidate.sharpness > 0)
    return (_sharpest(group) for _, group in itertools.groupby(shown, view_of))


def _edges(gray: UInt8[np.ndarray, "H W"]) -> Float32[np.ndarray, " N"]:
    """A unit vector, which exposure leaves as it is."""
    small = np.asarray(Image.fromarray(gray).convert("F").resize(_THUMBNAIL, Image.Resampling.BOX))
    steps = np.concatenate([np.diff(small, axis=axis).ravel() for axis in (0, 1)])
    # Or one strong edge that stays put, such as the horizon or a fisheye's rim, would decide.
    steps = np.tanh(steps / max(np.abs(steps).mean(), 1e-6))
    return steps / max(np.linalg.norm(steps), 1e-6)
