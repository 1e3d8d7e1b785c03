"""Starting points: finding, reading and checking a PLY point cloud."""

import os
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Float64

from jax_splat.io._capture._folder import Folder
from jax_splat.io._capture._source import NO_POINTS, Points
from jax_splat.io._capture._text import listing
from jax_splat.io._formats.ply.elements import read_columns, read_header
from jax_splat.io._formats.quantization import color_from_base
from jax_splat.io._messages import naming, warn

_USUAL_NAMES = ("points3d.ply", "sparse_pc.ply", "pointcloud.ply", "point_cloud.ply", "points.ply")
_USUAL_NAMES += ("init.ply", "fused.ply")
_HARMONIC_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
_COLOR_NAMES = (
    ("red", "green", "blue"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ("r", "g", "b"),
    _HARMONIC_NAMES,
)


def is_point_cloud(path: str | os.PathLike[str]) -> bool:
    """Whether the file is a PLY of points or of a mesh, with no property of a Gaussian's."""
    try:
        vertex = read_header(Path(os.path.expanduser(path))).elements.get("vertex")
    except (ValueError, OSError):
        return False
    names = {name.removeprefix("scalar_") for name in vertex.scalars} if vertex else set()
    return names >= {"x", "y", "z"} and names.isdisjoint({"opacity", "scale_0", "rot_0"})


def points_beside(folder: Folder) -> Points:
    """Those of a file with one of the usual names. Any other may be in another frame."""
    if path := next(filter(None, map(folder.file, _USUAL_NAMES)), None):
        try:
            return read_point_file(path)
        except ValueError as error:
            warn(folder.root, f"no points, since {error}")
    elif others := [
        f.name for f in sorted(folder.root.glob("*.[pP][lL][yY]")) if is_point_cloud(f)
    ]:
        warn(
            folder.root,
            f"not using the points of {listing(others)}: if they are in the frame of the poses, "
            "name the file in ply_file_path.",
        )
    return NO_POINTS


def read_point_file(path: Path) -> Points:
    """Points with no colour are mid-grey."""
    with naming(path):
        header = read_header(path)
        if "vertex" not in header.elements:
            raise ValueError("it has no vertex element: export it again as a point cloud.")
        types = header.elements["vertex"].scalars
        names = next((names for names in _COLOR_NAMES if types.keys() >= set(names)), ())
        rows = read_columns(header, "vertex", ["x", "y", "z", *names])
    positions, levels = rows[:, :3], rows[:, 3:]
    if not names:
        colors = np.full_like(positions, 0.5)
    elif names == _HARMONIC_NAMES:
        colors = color_from_base(levels)
    else:
        colors = levels / _white(levels, types[names[0]])
    return Points(positions, np.clip(colors, 0, 1))


def centered(
    points: Points, offset: Float64[np.ndarray, "3"], path: Path
) -> tuple[Float32[np.ndarray, "P 3"], Float32[np.ndarray, "P 3"]]:
    """The positions, less `offset`, and the colours of the points that are finite."""
    with np.errstate(all="ignore"):
        positions = (points.positions - offset).astype(np.float32)
    colors = points.colors.astype(np.float32)
    finite = np.isfinite(positions).all(axis=1) & np.isfinite(colors).all(axis=1)
    if not finite.all():
        warn(path, f"skipped {np.sum(~finite):,} points that are not finite.")
    positions, colors = positions[finite], colors[finite]
    if 0 < colors.max(initial=0) <= np.float32(1 / 255):
        warn(path, "no point's colour is over 1 of 255, so they are read as from 0 to 1.")
        colors = np.minimum(255 * colors, 1)
    return positions, colors


def _white(levels: np.ndarray, dtype: np.dtype) -> int:
    """Wide types hold 8-bit levels as often as their own range, so the values decide."""
    brightest = levels.max(initial=0, where=np.isfinite(levels))
    if dtype.kind == "f":
        return 1 if brightest < 2 else 255
    return 255 if brightest <= 255 else 65_535
