"""Tells one capture from another, wherever it lies and whichever machine reads it."""

import base64
import dataclasses
import hashlib
import json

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


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """A summary of a capture.

    Attributes:
        photos: A hash of their names, sizes and splits.
        cameras: Weighted means of the rotations, the translations, and the intrinsics.
        levels: The mean colours of a few photos.
        thumbnails: Of each photo and its mask, by name, in base 64. Format version 1 has none.
    """

    photos: str
    cameras: list[list[float]]
    levels: list[float]
    thumbnails: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, capture: "js.io.Capture") -> "Fingerprint":
        views = capture.views
        cameras = jax.device_get([view.camera for view in views])
        poses = np.array([camera.camera_from_world for camera in cameras], np.float64)
        intrinsics = np.array([(camera.focal, camera.center) for camera in cameras], np.float64)
        # Uneven, so that cameras which trade places count, and those on a ring do not cancel.
        weights = np.arange(1, len(views) + 1)
        means = [
            np.average(part, axis=0, weights=weights).ravel().tolist()
            for part in (poses[:, :3, :3], poses[:, :3, 3], intrinsics)
        ]
        levels, thumbnails, stride = [], {}, -(-len(views) // _SAMPLED_PHOTOS)
        for number, (image, mask) in enumerate(capture.decode()):
            image = image if image.dtype == np.uint8 else to_bytes(np.nan_to_num(image))
            thumbnails[views[number].name] = _thumbnail(image, mask)
            if number % stride == 0:
                levels += image[..., :3].mean(axis=(0, 1)).tolist()
        return cls(listing_hash(capture), means, levels, thumbnails)

    def difference(self, other: "Fingerprint") -> str | None:
        if self.photos != other.photos:
            return "other names, sizes or splits"
        for own, theirs in zip(self.cameras, other.cameras, strict=True):
            if np.abs(np.subtract(own, theirs)).max() > _CAMERA_TOLERANCE * np.abs(own).max():
                return "other cameras"
        for name, thumbnail in self.thumbnails.items():
            if not _are_alike(thumbnail, other.thumbnails.get(name, "")):
                return f"other photos or masks, such as {name}"
        if not np.allclose(self.levels, other.levels, rtol=0, atol=_LEVEL_TOLERANCE):
            return "other photos"
        return None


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


def _are_alike(*thumbnails: str) -> bool:
    own, other = (np.array(list(base64.b64decode(text))) for text in thumbnails)
    return own.shape == other.shape and np.abs(own - other).max() <= _THUMBNAIL_TOLERANCE
