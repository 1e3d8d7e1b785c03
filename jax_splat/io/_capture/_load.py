"""Turns either format into views: one way round, one size, near the origin."""

import math
import numbers
import os
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float64

from jax_splat import Camera
from jax_splat._base.checks import MAX_SIDE
from jax_splat.io._capture._capture import Capture, View
from jax_splat.io._capture._checks import checked_photos, report_unposed
from jax_splat.io._capture._colmap import read_colmap
from jax_splat.io._capture._colmap_layout import find_models
from jax_splat.io._capture._depths import with_depths
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._locate import locate
from jax_splat.io._capture._masks import with_masks
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._point_file import centered
from jax_splat.io._capture._rim import MAX_PHOTOS, Rim
from jax_splat.io._capture._source import PosedPhoto, Reconstruction
from jax_splat.io._capture._text import listing
from jax_splat.io._capture._transforms import find_transforms, read_transforms
from jax_splat.io._capture._undistortion import lost_share, undistorted
from jax_splat.io._messages import warn

# Of a photo's area. The slight distortion of most lenses costs less than this.
_MOST_LOST = 0.02


def load_capture(
    path: str | os.PathLike[str],
    *,
    downscale: float = 1,
    undistort: bool | Literal["auto"] = True,
    depth_unit: float | None = None,
) -> Capture:
    """Reads a COLMAP model or a `transforms.json`, and the headers of its photos.

    Args:
        path: The capture's folder, or one model folder or JSON file in it.
        downscale: Divides the width and height of every photo.
        undistort: False gives the photos as they are, with their true cameras. "auto" does so if
            undistorting would lose part of them.
        depth_unit: What 1 in a depth map is in the units of the poses, whatever the files say.

    Whatever was skipped or chosen on the way is reported with one `UserWarning` for each kind.
    """
    if not isinstance(downscale, numbers.Real) or not 1 <= float(downscale) < math.inf:
        raise ValueError(f"downscale is {downscale!r}: pass a number of 1 or more.")
    if undistort not in (True, False, "auto"):
        raise ValueError(f'undistort is {undistort!r}: pass True, False or "auto".')
    is_length = isinstance(depth_unit, numbers.Real) and 0 < float(depth_unit) < math.inf
    if depth_unit is not None and not is_length:
        raise ValueError(f"depth_unit is {depth_unit!r}: pass a number above 0, such as 0.001.")
    # Path.expanduser raises for a folder whose name merely starts with a tilde.
    source = _read(locate(Path(os.path.expanduser(path))))
    photos = with_depths(with_masks(checked_photos(source), source), source, depth_unit)
    if not source.is_one_split:
        report_unposed(source)
    offset = _offset(np.stack([posed.pose.position for posed in photos]))
    shrink = max(1.0, float(downscale) / source.downscale)
    if undistort == "auto":
        undistort = not any(map(_would_lose, photos))
    if not undistort and (others := [p.name for p in photos if _coefficients(p.lens) is None]):
        warn(
            source.lenses_path,
            f"undistorting {listing(others)} after all, since the lens has terms that OpenCV's "
            "model lacks.",
        )
    rims = {} if undistort else _rims(photos)
    views = tuple(
        _view(posed, offset, shrink, bool(undistort), rims.get((posed.camera_id, posed.lens)))
        for posed in photos
    )
    capture = Capture(views, *centered(source.points, offset, source.path), offset)
    if capture.outliers:
        warn(
            source.path,
            f"the camera of {listing([view.name for view in capture.outliers])} stands far from "
            "all the others, so counts for neither the extent nor the scores: if its pose is "
            "wrong, remove the photo.",
        )
    return capture


def _read(path: Path) -> Reconstruction:
    if files := find_transforms(path):
        source = read_transforms(files)
        if not len(source.points.positions) and path.is_dir() and (models := find_models(path)):
            warn(
                source.path,
                f"it has no points: to use the COLMAP model instead, pass {models[0].folder}.",
            )
        return source
    return read_colmap(find_models(path))


def _offset(positions: Float64[np.ndarray, "V 3"]) -> Float64[np.ndarray, "3"]:
    """The middle of the cameras, if float32 would be too coarse that far from the origin."""
    middle = np.median(positions, axis=0)
    spread = np.median(np.abs(positions - middle).max(axis=1))
    # float32 steps by 1e-7 of the distance: 1e-4 of the spread here, and never over a thousandth.
    is_far = np.abs(middle).max() > np.clip(1000 * spread, 100, 10_000)
    return np.round(middle) + 0.0 if is_far else np.zeros(3)


def _would_lose(posed: PosedPhoto) -> bool:
    lens = posed.lens.resized(posed.photo.size)
    return _coefficients(lens) is not None and (lens.fisheye or lost_share(lens) > _MOST_LOST)


def _coefficients(lens: Lens) -> tuple[float, ...] | None:
    return lens.distortion.coefficients(fisheye=lens.fisheye)


def _rims(photos: list[PosedPhoto]) -> dict[tuple[int | None, Lens], Rim]:
    """For each fisheye whose files state no image circle."""
    cameras: dict[tuple[int | None, Lens], list[Photo]] = {}
    for posed in photos:
        if posed.lens.fisheye and posed.lens.crop is None:
            cameras.setdefault((posed.camera_id, posed.lens), []).append(posed.photo)
    return {
        key: Rim(tuple(own[:: -(-len(own) // MAX_PHOTOS)]), key[1].resized(own[0].size))
        for key, own in cameras.items()
    }


def _view(
    posed: PosedPhoto,
    offset: Float64[np.ndarray, "3"],
    shrink: float,
    undistort: bool,
    rim: Rim | None,
) -> View:
    width, height = (max(1, math.floor(side / shrink + 0.5)) for side in posed.photo.size)
    if max(width, height) > MAX_SIDE:
        raise ValueError(
            f"{posed.photo.path} would be {width}×{height}, past the limit of {MAX_SIDE:,} pixels "
            "a side: raise downscale."
        )
    lens = posed.lens.resized((width, height))
    undistort |= _coefficients(lens) is None
    ideal = undistorted(lens) if undistort else lens
    rotation, position = posed.pose
    pose = np.eye(4, dtype=np.float32)
    pose[:3, :3], pose[:3, 3] = rotation, rotation @ (offset - position)
    focal, center = np.array([ideal.focal, ideal.center], np.float32)
    distortion = _coefficients(ideal) if ideal.is_distorted else None
    camera = Camera(pose, focal, center, height, width, lens.model, distortion)
    parts = posed.photo, posed.mask, lens, ideal
    return View(
        posed.name,
        camera,
        posed.split,
        *parts,
        None,
        posed.camera_id,
        undistort,
        None if undistort else rim,
        posed.depth,
    )
