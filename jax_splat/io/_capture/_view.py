"""One posed photo of a capture."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float32, Shaped

from jax_splat import Camera
from jax_splat.io._capture._arrays import Arrays, checked_extra, lens_of_camera
from jax_splat.io._capture._depth_file import DepthFile, known_depths
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._resample import (
    resample_colors,
    resample_depth,
    resample_map,
    resample_mask,
)
from jax_splat.io._capture._rim import Rim
from jax_splat.io._capture._source import Mask, Split


@dataclass(frozen=True, eq=False)
class View:
    """One posed photo. Views come from `load_capture` or `View.from_arrays`.

    Attributes:
        name: The photo's relative path, with forward slashes.
        camera: The camera that matches `image()` pixel for pixel.
        split: "train", "val" or "test", or None where the capture does not say.
        extra: A pytree of arrays, which training hands on as `Target.extra`.
        camera_id: COLMAP's number for the physical camera, or None. It tells apart cameras whose
            intrinsics are equal.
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
    _depth: DepthFile | None = field(default=None, repr=False)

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
            depth: As `depth()` gives it. Where it is 0 or less, or not finite, it is unknown.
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

    @property
    def has_depth(self) -> bool:
        """Whether it has a depth map, without decoding that."""
        return (self._photo.depth if isinstance(self._photo, Arrays) else self._depth) is not None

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
        """Camera z in the units of the poses, and 0 where it is unknown. None if there is no map.

        For a panorama, or a fisheye that sees past 90°, it is the distance from the camera.
        """
        if isinstance(self._photo, Arrays):
            return self._photo.depth
        if self._depth is None:
            return None
        with self._photo.memory_slot():
            depth = resample_depth(self._depth.depths(), self._photo.turn, self._lens, self._ideal)
        if self._lens.fisheye and self.is_undistorted and self._is_wide():
            return known_depths(depth * np.cos(np.hypot(*self._ideal.places())))
        return depth

    def undistort(self, array: Shaped[ArrayLike, "h w *C"]) -> Shaped[np.ndarray, "H W *C"]:
        """Brings a map of the original photo, at any resolution, into line with `image()`.

        Floats, and uint8 with 3 or 4 channels, are interpolated. Other integers and booleans are
        labels, and take the nearest pixel's.
        """
        turn = self._photo.turn if isinstance(self._photo, Photo) else None
        return resample_map(np.asarray(array), turn, self._lens, self._ideal)

    def _sees_behind(self) -> bool:
        return not self.is_undistorted and self._is_wide()

    def _is_wide(self) -> bool:
        """Whether the original photo of a fisheye reaches past 90°."""
        if (ahead := self._lens.within(math.pi / 2)) is None:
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
