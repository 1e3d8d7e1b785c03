"""A loaded capture and its views."""

import functools
import itertools
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float32, Float64, Shaped

from jax_splat import Camera
from jax_splat._geometry.extent import outliers
from jax_splat.io._capture._arrays import Arrays, checked_extra, checked_points, lens_of_camera
from jax_splat.io._capture._learned_lenses import with_learned_lenses
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._point_file import centered, read_point_file
from jax_splat.io._capture._resample import resample_colors, resample_map, resample_mask
from jax_splat.io._capture._rim import Rim
from jax_splat.io._capture._source import Mask, Split

_Decoded = tuple[Shaped[np.ndarray, "H W C"], Bool[np.ndarray, "H W"] | None]

# Each thread holds a photo at full size, a few times over.
_MAX_THREADS = 16


@dataclass(frozen=True, eq=False)
class View:
    """One posed photo. Views come from `load_capture` or `View.from_arrays`.

    Attributes:
        name: The photo's relative path, with forward slashes.
        camera: The camera that matches `image()` pixel for pixel.
        split: "train", "val" or "test", or None where the capture does not say.
        extra: A pytree of arrays, which training hands on as `Target.extra`.
        camera_id: Tells apart physical cameras whose intrinsics are equal, as COLMAP's number does.
        is_undistorted: Whether distortion is taken out of `image()`, and a fisheye ends at 90°.
    """

    name: str
    camera: Camera = field(repr=False)
    split: Split | None
    _photo: Photo | Arrays = field(repr=False)
    _mask: Mask | None = field(repr=False)
    _lens: Lens = field(repr=False)
    _ideal: Lens = field(repr=False)
    extra: Any = field(default=None, repr=False)
    camera_id: int | None = field(default=None, repr=False)
    is_undistorted: bool = field(default=True, repr=False)
    _rim: Rim | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "extra", checked_extra(self.extra))

    @classmethod
    def from_arrays(
        cls,
        camera: Camera,
        image: Shaped[ArrayLike, "H W C"],
        *,
        name: str | None = None,
        mask: Bool[ArrayLike, "H W"] | None = None,
        depth: Shaped[ArrayLike, "H W"] | None = None,
        extra: Any = None,
        split: Split | None = None,
        camera_id: int | None = None,
    ) -> "View":
        """A view of a picture in memory, which is copied.

        Args:
            image: uint8, or floats from 0 to 1, with any number of channels. Four are RGBA.
            name: By default a checksum of the pose and the picture.
            depth: As `render` measures it. Where it is 0 or less, or not finite, it is unknown.
        """
        if split not in (None, "train", "val", "test"):
            raise ValueError(f'split is {split!r}: pass "train", "val", "test" or None.')
        arrays, lens = Arrays.checked(camera, image, mask, depth), lens_of_camera(camera)
        name = arrays.name(camera) if name is None else str(name)
        return cls(name, camera, split, arrays, None, lens, lens, extra, camera_id, False)

    @property
    def is_in_memory(self) -> bool:
        """Whether it is from arrays, so that `image()` costs nothing."""
        return isinstance(self._photo, Arrays)

    def image(self) -> Shaped[np.ndarray, "H W C"]:
        """Decodes the photo, anew on each call: uint8 RGB, or RGBA with straight alpha.

        A view from arrays gives its own, as uint8 or float32.
        """
        if isinstance(self._photo, Arrays):
            return self._photo.image
        with self._photo.memory_slot():
            return resample_colors(self._photo.colors(self._lens.size[0]), self._lens, self._ideal)

    def mask(self) -> Bool[np.ndarray, "H W"] | None:
        """True for the pixels to use and false for those to ignore, or None to use them all."""
        own = [self._photo.mask] if isinstance(self._photo, Arrays) else self._masks(self._photo)
        drawn = self._ideal.within(math.pi / 2 if self.is_undistorted else math.pi)
        lit = None if self._rim is None else self._rim.inside(self._lens)
        masks = [mask for mask in (*own, drawn, lit) if mask is not None]
        return np.logical_and.reduce(masks) if masks else None

    def depth(self) -> Float32[np.ndarray, "H W"] | None:
        """0 where it is unknown. None if the view has no depth map."""
        return self._photo.depth if isinstance(self._photo, Arrays) else None

    def undistort(self, array: Shaped[ArrayLike, "h w *C"]) -> Shaped[np.ndarray, "H W *C"]:
        """Brings a map of the original photo, at any resolution, into line with `image()`.

        Floats, and uint8 with 3 or 4 channels, are interpolated. Other integers and booleans are
        labels, and take the nearest pixel's.
        """
        turn = self._photo.turn if isinstance(self._photo, Photo) else None
        return resample_map(np.asarray(array), turn, self._lens, self._ideal)

    def _sees_behind(self) -> bool:
        if self.is_undistorted or (ahead := self._lens.within(math.pi / 2)) is None:
            return False
        # Not by the masks of files, which would all have to be decoded.
        used = self.mask() if self.is_in_memory else self._lens.within(math.pi)
        return used is None or bool(np.any(used & ~ahead))

    def _masks(self, photo: Photo) -> list[Bool[np.ndarray, "H W"]]:
        in_photo = [self._lens.in_circle()]
        with photo.memory_slot():
            if self._mask is not None:
                in_photo.append(self._mask.photo.as_mask() ^ self._mask.marks_ignored)
            return [resample_mask(m, self._lens, self._ideal) for m in in_photo if m is not None]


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
