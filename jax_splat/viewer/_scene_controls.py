"""The places that the page's camera can be sent to, and the coordinates that the page uses."""

import dataclasses
import itertools
import math
from typing import get_args

import numpy as np
from jaxtyping import Float

import jax_splat as js
from jax_splat._geometry.extent import poses_of
from jax_splat._geometry.framing import (
    AZIMUTH,
    ELEVATION,
    FOV,
    Axis,
    Subject,
    Vector,
    directions,
    nearest_axis,
    unit_vector,
    upright,
)
from jax_splat.viewer._snapshot import Snapshot

UP_OF_PHOTOS = "As the photos"
# In the page's units: a camera this close to a photo's position stands at it.
AT_PHOTO = 1e-3

_WIDTH, _HEIGHT = 4, 3
# The page's keys, zoom limits and pivot marker suit a subject this far away.
_PAGE_DISTANCE = 4.0
# A field of view of 120°. A pinhole camera cannot show all that a fisheye saw.
_MAX_SLOPE = math.sqrt(3)
# In radians: a camera that is turned no further from a photo's looks as it does.
_ALONG_PHOTO = 2e-3


@dataclasses.dataclass(frozen=True)
class Viewpoint:
    """A camera that orbits `target` around `up`. `slopes` are tangents of half its two angles."""

    eye: Vector
    target: Vector
    up: Vector
    slopes: Float[np.ndarray, "2"]

    def fov(self, aspect: float) -> float:
        """The vertical angle at which a window of this shape shows all of the view."""
        return 2 * math.atan(max(self.slopes[1], self.slopes[0] / aspect))


class SceneControls:
    """Viewpoints are in the scene's coordinates, which the page sees moved and scaled."""

    def __init__(
        self, snapshot: Snapshot, capture: "js.io.Capture | None", up: Axis | None
    ) -> None:
        axes = get_args(Axis)
        if up is not None and up not in axes:
            raise ValueError(f"up is {up!r}: pass one of {', '.join(map(repr, axes))}, or None.")
        self._snapshot = snapshot
        self.views = () if capture is None else capture.views
        self._poses = poses_of([view.camera for view in self.views]) if self.views else None
        self.ups: dict[str, Vector] = {axis: unit_vector(axis) for axis in axes}
        outliers = () if capture is None else capture.outliers
        if self.views:
            cameras = [view.camera for view in self.views if view not in outliers]
            self.ups[UP_OF_PHOTOS] = upright(cameras)
        self.up: str = up or (UP_OF_PHOTOS if self.views else "-y")
        self._subject = Subject.of(snapshot.scene)
        # From outside, a room or a landscape shows only its back: so start where a photo did.
        self.opens_on_photo = any(
            view not in outliers and self._depth_seen(view.camera) for view in self.views[:1]
        )
        if self.opens_on_photo:
            self.opening = self.photo(0, self.ups[self.up])
        else:
            self.opening = self._overview(self.ups[self.up])
        self._origin = self.opening.target
        self.distance = math.dist(self.opening.eye, self._origin)

    def to_page(self, point: Vector) -> Vector:
        return (point - self._origin) * (_PAGE_DISTANCE / self.distance)

    def from_page(self, point: Vector) -> Vector:
        return self._origin + point * (self.distance / _PAGE_DISTANCE)

    def overview(self, up: Vector) -> Viewpoint:
        """Frames the scene as it is at present."""
        self._subject = Subject.of(self._snapshot.scene)
        return self._overview(up)

    def photo(self, index: int, up: Vector) -> Viewpoint:
        camera = self.views[index].camera
        rotation, eye = _pose(camera)
        right, down, forward = rotation
        depth = self._depth_seen(camera) or math.dist(eye, self._subject.middle()) or 1.0
        # Of the axes that keep the photo's roll, orbit around the one nearest to `up`.
        pivot = up - (up @ right) * right
        if pivot @ -down < 0.1:
            pivot = -down
        return Viewpoint(eye, eye + depth * forward, pivot / np.linalg.norm(pivot), _slopes(camera))

    def lens_at(self, camera_from_world: Float[np.ndarray, "4 4"]) -> js.Camera | None:
        """The camera of a photo that has this pose, if there is one."""
        if self._poses is None:
            return None
        motions = camera_from_world[:3] @ self._poses
        is_at = np.linalg.norm(motions[..., 3], axis=1) < AT_PHOTO * self.distance / _PAGE_DISTANCE
        is_at &= np.abs(motions[..., :3] - np.eye(3)).max(axis=(1, 2)) < _ALONG_PHOTO
        return next((view.camera for view in itertools.compress(self.views, is_at)), None)

    def _overview(self, up: Vector) -> Viewpoint:
        axis = nearest_axis(up)
        outward = directions(np.array([AZIMUTH]), ELEVATION, axis)
        turned = js.Camera.look_at(
            outward, np.zeros(3), up, fov_degrees=FOV, height=_HEIGHT, width=_WIDTH
        )
        target = self._subject.target_to_center(turned)
        eye = target + self._subject.distance_to_fit(turned, target) * outward[0]
        return Viewpoint(eye, target, up, _slopes(turned))

    def _depth_seen(self, camera: js.Camera) -> float | None:
        """The median depth of what the camera has in view, if that is anything."""
        rotation, eye = _pose(camera)
        points = (self._subject.centers - eye) @ rotation.T
        is_seen = (np.abs(points[:, :2]) < _slopes(camera) * points[:, 2:]).all(axis=1)
        return float(np.median(points[is_seen, 2])) if is_seen.any() else None


def _pose(camera: js.Camera) -> tuple[Float[np.ndarray, "3 3"], Vector]:
    """The camera's right, down and forward as rows, and its position."""
    matrix = np.asarray(camera.camera_from_world, np.float64)
    return matrix[:3, :3], -np.linalg.solve(matrix[:3, :3], matrix[:3, 3])


def _slopes(camera: js.Camera) -> Float[np.ndarray, "2"]:
    focal = np.asarray(camera.focal, np.float64).reshape(2)
    half = np.array([camera.width, camera.height]) / (2 * focal)
    if camera.model in ("fisheye", "equirectangular"):
        half = np.tan(np.minimum(half, math.atan(_MAX_SLOPE)))
    return half
