"""Tells one capture from another, wherever it lies and whichever machine reads it."""

import dataclasses
import hashlib
import json

import jax
import numpy as np

import jax_splat as js

_SAMPLED_PHOTOS = 3
# Libraries differ in how they round poses and decode photos.
_CAMERA_TOLERANCE = 1e-5
_LEVEL_TOLERANCE = 0.5


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """A summary of a capture.

    Attributes:
        photos: A hash of their names, sizes and splits.
        cameras: Weighted means of the rotations, the translations, and the intrinsics.
        levels: The mean colours of a few photos.
    """

    photos: str
    cameras: list[list[float]]
    levels: list[float]

    @classmethod
    def of(cls, capture: "js.io.Capture") -> "Fingerprint":
        views = capture.views
        listed = [(v.name, v.camera.height, v.camera.width, v.split) for v in views]
        text = json.dumps([listed, capture.offset.tolist()])
        cameras = jax.device_get([view.camera for view in views])
        poses = np.array([camera.camera_from_world for camera in cameras], np.float64)
        intrinsics = np.array([(camera.focal, camera.center) for camera in cameras], np.float64)
        # Uneven, so that cameras which trade places count, and those on a ring do not cancel.
        weights = np.arange(1, len(views) + 1)
        means = [
            np.average(part, axis=0, weights=weights).ravel().tolist()
            for part in (poses[:, :3, :3], poses[:, :3, 3], intrinsics)
        ]
        sampled = views[:: -(-len(views) // _SAMPLED_PHOTOS)]
        levels = [image[..., :3].mean(axis=(0, 1)) for image, _ in capture.decode(sampled)]
        return cls(hashlib.sha256(text.encode()).hexdigest(), means, np.ravel(levels).tolist())

    def difference(self, other: "Fingerprint") -> str | None:
        if self.photos != other.photos:
            return "other names, sizes or splits"
        for own, theirs in zip(self.cameras, other.cameras, strict=True):
            if np.abs(np.subtract(own, theirs)).max() > _CAMERA_TOLERANCE * np.abs(own).max():
                return "other cameras"
        if not np.allclose(self.levels, other.levels, rtol=0, atol=_LEVEL_TOLERANCE):
            return "other photos"
        return None
