"""The lens and the pose of one frame of a `transforms.json`."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jax_splat.io._capture._camera_models import CameraModel, supported_model
from jax_splat.io._capture._json import number, shown
from jax_splat.io._capture._lens import Lens, Size
from jax_splat.io._capture._source import Pose

Fields = Mapping[str, Any]

# instant-ngp has a key for each of these, where nerfstudio names a camera_model. Its latlong is
# what others call equirectangular, and its equirectangular has rows of equal area.
_OTHER_LENSES = {
    "latlong": "EQUIRECTANGULAR",
    "equirectangular": "equal-area equirectangular",
    "orthographic": "orthographic",
    "ftheta_p0": "ftheta",
}
_FOCAL_KEYS = ("fl_{}", "camera_angle_{}", "{}_fov")
_CENTER = {"cx", "cy"}
_DISTORTION_PARAMS = ("k1", "k2", "k3", "k4", "p1", "p2")
# Cameras in these files have y up and look along −z.
_AXIS_SIGNS = np.array([1.0, -1.0, -1.0])
# Lets through matrices that were written with two decimals.
_MAX_SKEW = 0.03


def frame_camera(frame: Fields, header: Fields, photo_size: Size, where: str) -> tuple[Lens, Pose]:
    """A frame's own values take precedence over those at the top of the file."""
    fields = ChainMap(dict(frame), dict(header))
    model = supported_model(_model_name(fields), where)
    try:
        return _lens(fields, model, photo_size), _pose(frame)
    except ValueError as error:
        raise ValueError(f"{where}: {error}: correct it or export the file again.") from None


def has_focal(level: Fields) -> bool:
    """That of a panorama follows from its size."""
    is_panorama = _model_name(level).strip().upper() == "EQUIRECTANGULAR"
    return is_panorama or any(key.format(axis) in level for key in _FOCAL_KEYS for axis in "xy")


def _model_name(fields: Fields) -> str:
    others = (name for key, name in _OTHER_LENSES.items() if _is_set(fields, key))
    return next(others, str(fields.get("camera_model", "OPENCV")))


def _is_set(fields: Fields, key: str) -> bool:
    if key == "ftheta_p0":
        return key in fields
    return str(fields.get(key, False)).lower() not in ("false", "0", "0.0", "")


def _lens(fields: ChainMap[str, Any], model: CameraModel, photo_size: Size) -> Lens:
    if model.is_panorama:
        return Lens.of_panorama(_size(fields, photo_size))
    pinhole = _pinhole(fields, photo_size)
    levels = ChainMap(*map(_with_distortion_keys, fields.maps))
    k = tuple(number(f"k{index}", levels.get(f"k{index}", 0)) for index in range(1, 7))
    tangential = number("p1", levels.get("p1", 0)), number("p2", levels.get("p2", 0))
    fisheye = model.is_fisheye or _is_set(fields, "is_fisheye")
    # nerfstudio's k4 multiplies r⁸. OpenCV's, which comes with k5 and k6, is in the divisor.
    is_rational = not fisheye and (model.name == "FULL_OPENCV" or any(k[4:]))
    radial, divisor = (k[:3], k[3:]) if is_rational else (k, ())
    lens = replace(pinhole, radial=radial, divisor=divisor, tangential=tangential, fisheye=fisheye)
    return replace(lens, crop=_crop(fields, lens.size)) if fisheye else lens


def _crop(fields: Fields, size: tuple[float, float]) -> tuple[float, float] | None:
    radius = number("fisheye_crop_radius", fields.get("fisheye_crop_radius", 0))
    if not radius > 0:
        return None
    # nerfstudio counts pixels, but writes shares such as 0.45 for the Eyeful Tower captures.
    pixels = radius if radius > 1 else radius * min(size)
    return pixels / size[0], pixels / size[1]


def _pinhole(fields: ChainMap[str, Any], photo_size: Size) -> Lens:
    frame, header = fields.maps
    size = center_size = _size(fields, photo_size)
    own = _focals(frame, size)
    # A principal point at the top is in pixels of the size at the top, whatever the frame's.
    if header.keys() & _CENTER and header.keys() & {"w", "h"} and not frame.keys() & _CENTER:
        center_size = _size(header, photo_size)
        size = size if own else center_size
    shared = {} if len(own) == 2 else _focals(header, size)
    # As in instant-ngp, a frame that overrides one axis overrides both.
    focals = own if own.keys() & shared.keys() else shared | own
    # JSON has no NaN, so some programs write null for it, which counts as absent.
    either = next(iter(focals.values()), math.nan)
    focal = focals.get("x", either), focals.get("y", either)
    cx = number("cx", fields.get("cx", center_size[0] / 2))
    cy = number("cy", fields.get("cy", center_size[1] / 2))
    return Lens(size, focal, Lens(center_size, focal, (cx, cy)).resized(size).center)


def _size(fields: Fields, photo_size: Size) -> tuple[float, float]:
    """The size that the intrinsics refer to."""
    stated = [number(key, fields[key]) if key in fields else None for key in ("w", "h")]
    for side in stated:
        if side is not None and not 0 < side < math.inf:
            raise ValueError(f"the image size has a side of {side:g}")
    width, height = stated
    aspect = photo_size[0] / photo_size[1]
    if width is None:
        return photo_size if height is None else (height * aspect, height)
    return width, width / aspect if height is None else height


def _focals(level: Fields, size: tuple[float, float]) -> dict[str, float]:
    """For each axis that this frame or header states."""
    focals = {axis: _focal(level, axis, side) for axis, side in zip("xy", size, strict=True)}
    return {axis: focal for axis, focal in focals.items() if focal is not None}


def _focal(level: Fields, axis: str, side: float) -> float | None:
    if (key := f"fl_{axis}") in level:
        return number(key, level[key])
    for key, unit, half_turn in (
        (f"camera_angle_{axis}", "radians", math.pi),
        (f"{axis}_fov", "degrees", 180),
    ):
        if key in level:
            angle = number(key, level[key])
            if angle <= 1e-9 or angle >= half_turn:
                raise ValueError(f"{key} is {angle:g}, not a field of view in {unit}")
            return side / 2 / math.tan(angle / half_turn * math.pi / 2)
    return None


def _with_distortion_keys(level: Fields) -> dict[str, Any]:
    values = level.get("distortion_params")
    if values is None:
        return dict(level)
    if not isinstance(values, list) or len(values) != len(_DISTORTION_PARAMS):
        raise ValueError(f"distortion_params is {shown(values)}, not [k1, k2, k3, k4, p1, p2]")
    return dict(zip(_DISTORTION_PARAMS, values, strict=True))


@np.vectorize(otypes=[np.float64])
def _numbers(value: Any) -> float:
    return math.nan if value is None else number("transform_matrix", value)


@np.errstate(all="ignore")
def _pose(frame: Fields) -> Pose:
    rows = frame.get("transform_matrix", frame.get("transform_matrix_start"))
    try:
        matrix = _numbers(np.array(rows, dtype=object))
    except (TypeError, ValueError, OverflowError):
        matrix = np.zeros(0)
    if matrix.shape not in ((4, 4), (3, 4), (16,), (12,)):
        raise ValueError(f"transform_matrix is {shown(rows)}, not 4×4 numbers")
    matrix = matrix.reshape(-1, 4)
    # Blender writes the camera object's scale into the matrix, but renders without it.
    axes = matrix[:3, :3] * _AXIS_SIGNS / np.linalg.norm(matrix[:3, :3], axis=0)
    if not np.isfinite(axes).all():
        return Pose(axes, matrix[:3, 3])
    if (np.abs(matrix[3:, :3]) > 1e-4).any():
        raise ValueError("transform_matrix has its translation in the last row, so is transposed")
    left, stretches, right = np.linalg.svd(axes)
    if np.abs(stretches - 1).max() > _MAX_SKEW:
        raise ValueError("transform_matrix is sheared")
    if np.linalg.det(axes) < 0:
        raise ValueError("transform_matrix is mirrored, with one axis flipped too many or too few")
    return Pose((left @ right).T, matrix[:3, 3])
