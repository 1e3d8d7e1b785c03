"""A loaded capture and its views."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Bool, Float32, Float64, UInt8

from jax_splat import Camera
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._outliers import outliers
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._point_file import centered, read_point_file
from jax_splat.io._capture._resample import resample_colors, resample_mask
from jax_splat.io._capture._source import Mask, Split

_Decoded = tuple[UInt8[np.ndarray, "H W C"], Bool[np.ndarray, "H W"] | None]

# Each thread holds a photo at full size, a few times over.
_MAX_THREADS = 16


@dataclass(frozen=True, eq=False)
class View:
    """One posed photo. Views come from `load_capture`.

    Attributes:
        name: The photo's relative path, with forward slashes.
        camera: The camera that matches `image()` pixel for pixel.
        split: "train", "val" or "test", or None where the capture does not say.
    """

    name: str
    camera: Camera = field(repr=False)
    split: Split | None
    _photo: Photo = field(repr=False)
    _mask: Mask | None = field(repr=False)
    _lens: Lens = field(repr=False)
    _ideal: Lens = field(repr=False)

    def image(self) -> UInt8[np.ndarray, "H W C"]:
        """Decodes the photo, anew on each call: undistorted RGB, or RGBA with straight alpha."""
        with self._photo.memory_slot():
            return resample_colors(self._photo.colors(self._lens.size[0]), self._lens, self._ideal)

    def mask(self) -> Bool[np.ndarray, "H W"] | None:
        """True for the pixels to use and false for those to ignore, or None to use them all."""
        in_photo = [self._lens.in_circle()]
        with self._photo.memory_slot():
            if self._mask is not None:
                in_photo.append(self._mask.photo.as_mask() ^ self._mask.marks_ignored)
            masks = [resample_mask(m, self._lens, self._ideal) for m in in_photo if m is not None]
        if (in_front := self._ideal.in_front()) is not None:
            masks.append(in_front)
        return np.logical_and.reduce(masks) if masks else None


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """Posed photos, and the points that were triangulated from them.

    Attributes:
        views: Sorted by name.
        points: Positions. There may be none.
        point_colors: RGB from 0 to 1.
        offset: What was taken off all positions so that float32 can hold them. Normally zero.
    """

    views: tuple[View, ...]
    points: Float32[np.ndarray, "P 3"]
    point_colors: Float32[np.ndarray, "P 3"]
    offset: Float64[np.ndarray, "3"]

    def __repr__(self) -> str:
        return f"<Capture of {len(self.views):,} views and {len(self.points):,} points>"

    @functools.cached_property
    def outliers(self) -> tuple[View, ...]:
        """The views whose cameras stand far from all the others, as misplaced ones do."""
        if not self.views:
            return ()
        poses = jax.device_get([view.camera.camera_from_world for view in self.views])
        rotations, translations = np.split(np.array(poses, np.float64)[:, :3], [3], axis=2)
        positions = -np.linalg.solve(rotations, translations)[..., 0]
        return tuple(itertools.compress(self.views, outliers(positions, self.points)))

    def with_points(self, path: str | os.PathLike[str]) -> "Capture":
        """This capture with the points of a PLY file, which is in the frame of the poses' files."""
        file = Path(os.path.expanduser(path))
        points, colors = centered(read_point_file(file), self.offset, file)
        return replace(self, points=points, point_colors=colors)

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
