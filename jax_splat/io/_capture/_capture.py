"""A loaded capture. Pickles name `View` by this module too."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Bool, Float32, Float64, Shaped

from jax_splat._geometry.extent import outliers
from jax_splat.io._capture._arrays import checked_points
from jax_splat.io._capture._learned_lenses import with_learned_lenses
from jax_splat.io._capture._point_file import centered, read_point_file
from jax_splat.io._capture._view import View

_Decoded = tuple[Shaped[np.ndarray, "H W C"], Bool[np.ndarray, "H W"] | None]

# Each thread holds a photo at full size, a few times over.
_MAX_THREADS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """Posed photos, and the points that were triangulated from them.

    Attributes:
        views: `load_capture` sorts them by name.
        points: Positions. There may be none.
        point_colors: RGB from 0 to 1. Grey if none are given.
        offset: What was taken off all positions so that float32 can hold them. Normally zero.
    """

    views: tuple[View, ...]
    points: Float32[np.ndarray, "P 3"]
    point_colors: Float32[np.ndarray, "P 3"]
    offset: Float64[np.ndarray, "3"]

    def __init__(
        self,
        views: Iterable[View],
        points: Shaped[ArrayLike, "P 3"] | None = None,
        point_colors: Shaped[ArrayLike, "P 3"] | None = None,
        offset: Shaped[ArrayLike, "3"] | tuple[float, float, float] = (0, 0, 0),
    ) -> None:
        views = tuple(views)
        if strays := [view for view in views if not isinstance(view, View)]:
            raise TypeError(
                f"views holds a {type(strays[0]).__name__}: make each with View.from_arrays."
            )
        points, point_colors = checked_points(points, point_colors)
        offset = np.asarray(offset, np.float64)
        vars(self).update(views=views, points=points, point_colors=point_colors, offset=offset)

    def __repr__(self) -> str:
        return f"<Capture of {len(self.views):,} views and {len(self.points):,} points>"

    @functools.cached_property
    def outliers(self) -> tuple[View, ...]:
        """The views whose cameras stand far from all the others, as misplaced ones do."""
        cameras = [view.camera for view in self.views]
        return tuple(itertools.compress(self.views, outliers(cameras, self.points)))

    @functools.cached_property
    def needs_radial(self) -> bool:
        """Whether a fisheye sees past 90° from its axis, which takes `Options(radial=True)`."""
        return any(view._sees_behind() for view in self.views if view.camera.model == "fisheye")

    def with_points(self, path: str | os.PathLike[str]) -> "Capture":
        """This capture with the points of a PLY file, which is in the frame of the poses' files."""
        file = Path(os.path.expanduser(path))
        points, colors = centered(read_point_file(file), self.offset, file)
        return replace(self, points=points, point_colors=colors)

    def with_lenses(self, path: str | os.PathLike[str]) -> "Capture":
        """This capture with the lenses and shutters that a run has learned, from its cameras.json.

        It may have any size. A view stays as it is unless the run had it, and undistorted it alike.
        """
        return replace(self, views=with_learned_lenses(self.views, Path(os.path.expanduser(path))))

    def decode(self, views: Iterable[View] | None = None) -> Iterator[_Decoded]:
        """Yields `(image, mask)` for each of `views` in order, by default for all.

        Threads decode a few views ahead of the consumer, so `views` may be endless.
        """
        threads = min(_MAX_THREADS, os.cpu_count() or 1)
        pool = ThreadPoolExecutor(threads, thread_name_prefix="jax-splat-decode")
        pending = deque()
        try:
            for view in self.views if views is None else views:
                pending.append(pool.submit(_decoded, view))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _decoded(view: View) -> _Decoded:
    return view.image(), view.mask()
