"""Tells one capture from another, wherever it lies and whichever machine reads it."""

import base64
import dataclasses
import hashlib
import json
import math
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image

import jax_splat as js
from jax_splat._base.pixels import to_bytes

_SAMPLED_PHOTOS = 3
_THUMBNAIL_SIDE = 8
# Libraries differ in how they round poses and decode photos.
_CAMERA_TOLERANCE = 1e-5
_LEVEL_TOLERANCE = 0.5
_THUMBNAIL_TOLERANCE = 1
_DEPTH_TOLERANCE = 1e-3
_MAX_THREADS = 16


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """A summary of a capture.

    Attributes:
        photos: A hash of their names, sizes and splits.
        cameras: Weighted means of the rotations, the translations and the intrinsics, and of the
            distortions and shutters if there are any.
        levels: The mean colours of a few photos.
        thumbnails: Of each photo and its mask, by name, in base 64. Format version 1 has none.
        depths: The mean of each depth map, by name, if the run trains on them.
    """

    photos: str
    cameras: list[list[float]]
    levels: list[float]
    thumbnails: dict[str, str] = dataclasses.field(default_factory=dict)
    depths: dict[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, capture: "js.io.Capture", *, with_depths: bool = False) -> "Fingerprint":
        views = capture.views
        cameras = jax.device_get([view.camera for view in views])
        poses = np.array([camera.camera_from_world for camera in cameras], np.float64)
        intrinsics = np.array([(camera.focal, camera.center) for camera in cameras], np.float64)
        parts = [poses[:, :3, :3], poses[:, :3, 3], intrinsics]
        if (lenses := np.array(list(map(_distortion_and_shutter, cameras)))).any():
            parts.append(lenses)
        # Uneven, so that cameras which trade places count, and those on a ring do not cancel.
        weights = np.arange(1, len(views) + 1)
        means = [np.average(part, axis=0, weights=weights).ravel().tolist() for part in parts]
        levels, thumbnails, stride = [], {}, -(-len(views) // _SAMPLED_PHOTOS)
        for number, (image, mask) in enumerate(capture.decode()):
            image = image if image.dtype == np.uint8 else to_bytes(np.nan_to_num(image))
            thumbnails[views[number].name] = _thumbnail(image, mask)
            if number % stride == 0:
                levels += image[..., :3].mean(axis=(0, 1)).tolist()
        return cls(
            listing_hash(capture),
            means,
            levels,
            thumbnails,
            _mean_depths(capture) if with_depths else {},
        )

    def difference(self, other: "Fingerprint", rims: Set[str] = frozenset()) -> str | None:
        """Of the photos that `rims` names, only what the mask keeps is compared."""
        if self.photos != other.photos:
            return "other names, sizes or splits"
        if len(self.cameras) != len(other.cameras):
            return "other cameras"
        for own, theirs in zip(self.cameras, other.cameras, strict=True):
            if np.abs(np.subtract(own, theirs)).max() > _CAMERA_TOLERANCE * np.abs(own).max():
                return "other cameras"
        for name, thumbnail in self.thumbnails.items():
            if not _are_alike(thumbnail, other.thumbnails.get(name, ""), name in rims):
                return f"other photos or masks, such as {name}"
        for name in sorted(self.depths | other.depths):
            means = (each.depths.get(name, math.nan) for each in (self, other))
            if not math.isclose(*means, rel_tol=_DEPTH_TOLERANCE):
                return f"other depth maps, such as that of {name}"
        if not rims and not np.allclose(self.levels, other.levels, rtol=0, atol=_LEVEL_TOLERANCE):
            return "other photos"
        return None


def with_rims(capture: "js.io.Capture") -> set[str]:
    """The undistorted fisheyes, which release 0.1.0 filled otherwise where they are masked."""
    fisheyes = [v for v in capture.views if v.camera.model == "fisheye" and v.is_undistorted]
    return {view.name for view in fisheyes if view.mask() is not None}


def _mean_depths(capture: "js.io.Capture") -> dict[str, float]:
    def mean(view: js.io.View) -> float:
        return float(np.mean(np.asarray(view.depth()), dtype=np.float64))

    views = {view.name: view for view in capture.views if view.has_depth}
    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        return dict(zip(views, pool.map(mean, views.values()), strict=True))


def _distortion_and_shutter(camera: js.Camera) -> list[float]:
    distortion = [] if camera.distortion is None else camera.distortion.tolist()
    shutter = [0] * 6 if camera.shutter is None else camera.shutter.tolist()
    return distortion + [0] * (8 - len(distortion)) + shutter


def listing_hash(capture: "js.io.Capture") -> str:
    listed = [(v.name, v.camera.height, v.camera.width, v.split) for v in capture.views]
    return hashlib.sha256(json.dumps([listed, capture.offset.tolist()]).encode()).hexdigest()


def _thumbnail(image: UInt8[np.ndarray, "H W C"], mask: Bool[np.ndarray, "H W"] | None) -> str:
    planes = [image] if mask is None else [image, mask[..., None] * np.uint8(255)]
    size = (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    # Band by band, or Pillow would divide the colours by an alpha that may be nearly zero.
    bands = (Image.fromarray(band) for plane in planes for band in np.moveaxis(plane, 2, 0))
    levels = b"".join(band.resize(size, Image.Resampling.BOX).tobytes() for band in bands)
    return base64.b64encode(levels).decode()


def _are_alike(first: str, second: str, has_rim: bool) -> bool:
    own, other = (np.array(list(base64.b64decode(text))) for text in (first, second))
    if own.shape != other.shape:
        return False
    differences = np.abs(own - other).reshape(-1, _THUMBNAIL_SIDE**2)
    if has_rim:  # The last plane is the mask.
        differences[:-1] *= own[-(_THUMBNAIL_SIDE**2) :] == 255
    return differences.max() <= _THUMBNAIL_TOLERANCE
