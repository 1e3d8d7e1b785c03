"""Places cameras around a scene so that it fills the picture and its floaters do not count."""

import dataclasses
import math
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float, Int

import jax_splat as js
from jax_splat._base.constants import FAINTEST_LOGIT

Axis = Literal["x", "-x", "y", "-y", "z", "-z"]
Vector = Float[np.ndarray, "3"]

# The view that a scene gets unless another is asked for, in degrees.
AZIMUTH, ELEVATION, FOV = 30.0, 20.0, 40.0

# Where azimuth 0 looks from. With -y up it looks along +z, as a camera at the identity does.
_FRONTS: dict[Axis, Axis] = {"x": "z", "-x": "z", "y": "z", "-y": "-z", "z": "-y", "-z": "-y"}

_MAX_SAMPLES = 50_000
_MAX_VIEWS = 48
_FAINT_LOGIT = -3.0  # An opacity of 5%.
# In units of the ball that holds three quarters of the Gaussians: all within the first radius is
# shown, and out to the second whatever is joined to that, with no gap as wide as a cell.
_CORE_RADIUS, _OUTER_RADIUS, _CELL = 2, 4, 1 / 8
# The share of the rest that may fall outside the picture.
_STRAY_SHARE = 0.002
_SIGMAS = 2.5
_FILL = 0.9
_GOLDEN_ANGLE = 180 * (3 - math.sqrt(5))


@dataclasses.dataclass(frozen=True)
class Subject:
    """The part of a scene worth showing, as a sample of balls."""

    centers: Float[np.ndarray, "N 3"]
    radii: Float[np.ndarray, " N"]

    @classmethod
    def of(cls, scene: js.Gaussians) -> "Subject":
        leaves = scene.means, scene.log_scales, scene.opacity_logits
        means, log_scales, logits = map(np.asarray, leaves)
        is_finite = np.isfinite(means).all(axis=1) & np.isfinite(log_scales).all(axis=1)
        if not is_finite.any():
            return cls(np.zeros((1, 3)), np.ones(1))
        is_solid = is_finite & (logits > _FAINT_LOGIT)
        if not is_solid.any():
            is_solid = is_finite & (logits > FAINTEST_LOGIT)
        rows = np.flatnonzero(is_solid if is_solid.any() else is_finite)
        # At random, since a stride would beat against a scene that is laid out on a grid.
        rows = np.random.default_rng(0).choice(rows, min(len(rows), _MAX_SAMPLES), replace=False)
        centers = means[rows].astype(np.float64)
        radii = _SIGMAS * np.exp(log_scales[rows].astype(np.float64).max(axis=1))
        kept = _without_floaters(centers - np.median(centers, axis=0), radii)
        return cls(centers[kept], radii[kept])

    def middle(self) -> Vector:
        low = np.quantile(self.centers, _STRAY_SHARE, axis=0, method="lower")
        high = np.quantile(self.centers, 1 - _STRAY_SHARE, axis=0, method="higher")
        return (low + high) / 2

    def distance_from(self, point: Vector) -> float:
        """That of the median Gaussian's far side."""
        return float(np.median(np.linalg.norm(self.centers - point, axis=1) + self.radii)) or 1.0

    def target_to_center(self, cameras: js.Camera) -> Vector:
        """The point that cameras turned like these must face to leave even margins."""
        middle = self.middle()
        left_top, right_bottom = self._distances(cameras, middle)
        shift = _slopes(cameras) * (right_bottom - left_top) / 2
        # Over an orbit the sideways parts cancel, which keeps the target on the scene's axis.
        return middle + shift @ _rotations(cameras)[:, :2].mean(axis=0)

    def distance_to_fit(self, cameras: js.Camera, target: Vector) -> float:
        """How far from `target` cameras that are turned like these must stand to see it all."""
        distance, magnitude = self._distances(cameras, target).max(), np.abs(target).max()
        # A point of no size would put the eye so close that float32 cannot tell it from the target.
        return float(distance if distance > 1e-6 * magnitude else max(1, magnitude))

    def _distances(self, cameras: js.Camera, target: Vector) -> Float[np.ndarray, "2 2"]:
        """The distance that each edge of the picture asks for: [[left, top], [right, bottom]]."""
        slopes = _slopes(cameras)
        padding = self.radii[:, None] * np.hypot(1, slopes)
        distances = []
        for rotation in _rotations(cameras)[:: math.ceil(len(cameras.focal) / _MAX_VIEWS)]:
            seen = (self.centers - target) @ rotation.T
            needed = (np.stack([-seen[:, :2], seen[:, :2]]) + padding) / slopes - seen[:, 2:]
            distances.append(np.quantile(needed, 1 - _STRAY_SHARE, axis=1))
        return np.max(distances, axis=0)


def _without_floaters(
    offsets: Float[np.ndarray, "N 3"], radii: Float[np.ndarray, " N"]
) -> Int[np.ndarray, " M"]:
    # Here, so that the other commands start without loading it.
    from scipy import ndimage

    reach = np.linalg.norm(offsets, axis=1) + radii
    unit = np.quantile(reach, 0.75, method="higher") or 1.0
    rows = np.flatnonzero(reach <= _OUTER_RADIUS * unit)
    cells = tuple(np.round((offsets[rows].T / unit + _OUTER_RADIUS) / _CELL).astype(int))
    is_filled = np.zeros(3 * [round(2 * _OUTER_RADIUS / _CELL) + 1], bool)
    is_filled[cells] = True
    pieces = np.zeros(is_filled.shape, np.int32)
    ndimage.label(is_filled, np.ones((3, 3, 3)), output=pieces)
    piece = pieces[cells]
    return rows[np.isin(piece, piece[reach[rows] <= _CORE_RADIUS * unit])]


def _slopes(cameras: js.Camera) -> Float[np.ndarray, "2"]:
    return _FILL * np.asarray(cameras.center, np.float64)[0] / np.asarray(cameras.focal)[0]


def _rotations(cameras: js.Camera) -> Float[np.ndarray, "V 3 3"]:
    return np.asarray(cameras.camera_from_world, np.float64)[:, :3, :3]


def reaching(options: js.Options, distance: float) -> js.Options:
    """Widens the default range of depths, which would cut a tiny or a vast scene."""
    default = js.Options()
    if (options.near, options.far) != (default.near, default.far):
        return options
    near, far = options.near * min(1.0, distance), options.far * max(1.0, distance)
    return dataclasses.replace(options, near=near, far=far)


def unit_vector(axis: Axis) -> Vector:
    return np.eye(3)["xyz".index(axis[-1])] * (-1 if axis.startswith("-") else 1)


def nearest_axis(vector: Vector) -> Axis:
    return max(get_args(Axis), key=lambda axis: unit_vector(axis) @ vector)


def gltf_from_scene(up: Axis | None) -> Float[np.ndarray, "3 3"]:
    """Turns `up` onto glTF's +y. For the usual -y, that is half a turn about z."""
    upward = unit_vector(up or "-y")
    front = np.cross(unit_vector("x"), upward) if upward[2] else unit_vector("z")
    return np.stack([np.cross(upward, front), upward, front])


def check_up(up: object) -> None:
    if not (up is None or (isinstance(up, str) and up in get_args(Axis))):
        raise ValueError(f"up is not an axis: pass one of {get_args(Axis)}, or None.")


def upright(cameras: list[js.Camera]) -> Vector:
    poses = np.array([camera.camera_from_world for camera in cameras], np.float64)
    return up_of_rotations(poses[:, :3, :3])


def up_of_rotations(camera_from_world: Float[np.ndarray, "V 3 3"]) -> Vector:
    """People tilt a camera up and down but seldom roll it, so up is square to every right."""
    rights, downs = camera_from_world[:, 0], camera_from_world[:, 1]
    # Where the rights all agree, the small term leaves the choice to the cameras' own up.
    up = np.linalg.solve(rights.T @ rights / len(rights) + 0.01 * np.eye(3), -downs.mean(axis=0))
    length = np.linalg.norm(up)
    return up / length if length > 1e-3 else unit_vector("-y")


def directions(
    azimuths: Float[np.ndarray, " V"], elevations: Float[np.ndarray, " V"] | float, up: Axis
) -> Float[np.ndarray, "V 3"]:
    """Unit vectors from the target to the eye. A rising azimuth moves the eye to its right."""
    front, right, upward = _axes(up)
    turn, tilt = np.radians(azimuths)[..., None], np.radians(elevations)[..., None]
    return np.cos(tilt) * (np.cos(turn) * front + np.sin(turn) * right) + np.sin(tilt) * upward


def all_around(subject: Subject, count: int, side: int) -> tuple[list[js.Camera], float]:
    """Cameras that spiral evenly over a sphere, so that no side is lost, and its radius."""
    steps = np.arange(count) + 0.5
    azimuths, elevations = _GOLDEN_ANGLE * steps, np.degrees(np.arcsin(2 * steps / count - 1))
    outward, upward = (directions(azimuths, elevations + tilt, "-y") for tilt in (0, 90))

    def look_at(eyes: np.ndarray, target: np.ndarray) -> js.Camera:
        return js.Camera.look_at(eyes, target, upward, fov_degrees=FOV, height=side, width=side)

    middle = subject.middle()
    distance = subject.distance_to_fit(look_at(outward, np.zeros(3)), middle)
    return list(look_at(middle + distance * outward, middle)), distance


def angles(offset: Vector, up: Axis) -> tuple[float, float]:
    """The azimuth and elevation, in degrees, of an eye at `offset` from the target."""
    front, right, upward = _axes(up) @ offset
    azimuth, elevation = math.atan2(right, front), math.atan2(upward, math.hypot(front, right))
    return math.degrees(azimuth), math.degrees(elevation)


def _axes(up: Axis) -> Float[np.ndarray, "3 3"]:
    front, upward = unit_vector(_FRONTS[up]), unit_vector(up)
    return np.stack([front, np.cross(upward, front), upward])
