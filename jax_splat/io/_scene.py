"""Loads, saves and describes scenes."""

import os
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike

from jax_splat import Gaussians, Options
from jax_splat._base.atomic import replacing
from jax_splat._geometry.framing import Axis, check_up
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.dispatch import choose_writer, open_reader
from jax_splat.io._formats.limits import MAX_DEGREE
from jax_splat.io._messages import left_out, naming, warn
from jax_splat.io._scene_info import SceneInfo

_WHY_BAD = "with a NaN, an infinity, a zero rotation or a value that cannot be read."


def load(path: str | os.PathLike[str], *, spz_ply_axes: bool = False) -> Gaussians:
    """Reads .ply, .compressed.ply, .splat, .spz, .sog or .glb, or a SOG folder or its meta.json.

    The result is float32, has `Harmonics` for colours and uses the axes of 3DGS PLY files,
    whatever the format. Bad rows are left out, with a warning.

    Args:
        spz_ply_axes: An SPZ file holds a PLY's axes unchanged, as splat-transform and Spark store
            them, and not those of its specification. Other formats are not affected.

    Raises:
        ValueError: The file is damaged, past a limit, or not a scene.
        OSError: It cannot be opened.
    """
    path = Path(path)
    with naming(path), np.errstate(all="ignore"):
        reader = open_reader(path, spz_ply_axes=spz_ply_axes)
        scene = reader.read()
        usable = scene.usable_rows()
        if not usable.all():
            if not usable.any():
                raise ValueError("none of its Gaussians holds valid values: export it again.")
            warn(path, left_out(usable, _WHY_BAD))
            scene = scene.compacted(usable)
    if (degree := reader.info.degree) > MAX_DEGREE:
        warn(
            path,
            f"its harmonics have degree {degree}, and only {MAX_DEGREE} is kept: the finest "
            "view-dependent colour, as in sharp highlights, is lost.",
        )
    return scene.to_gaussians()


def info(path: str | os.PathLike[str]) -> SceneInfo:
    """Describes a scene file without decoding its Gaussians. Takes what `load` takes."""
    path = Path(path)
    with naming(path), np.errstate(all="ignore"):
        return open_reader(path).info


def save(
    path: str | os.PathLike[str],
    gaussians: Gaussians,
    *,
    antialias: bool = False,
    footprint: str = "projected",
    offset: ArrayLike = (0.0, 0.0, 0.0),
    up: Axis | None = None,
    spz_ply_axes: bool = False,
) -> None:
    """Writes one scene as .ply (lossless), .compressed.ply, .splat, .spz, .sog or .glb.

    After any failure the file that was there is unchanged. Bad rows are left out, with a
    warning, as is anything else that the format has no room for. Values past a format's
    range are clipped, also with a warning.

    Args:
        antialias: Marks the scene as one to draw with `Options(antialias=True)`.
        footprint: Marks it as one to draw with this `Options.footprint`. A surfel's third scale,
            which is never drawn, is saved as next to nothing, so that other programs see a disc.
        offset: What was taken off the original coordinates, such as a capture's `offset`.
            It is recorded in the header, not added to the means.
        up: The axis that points up: "x", "-x", "y", "-y", "z" or "-z". It too is recorded,
            and a .glb, whose y is up, is turned to match.
        spz_ply_axes: As for `load`.
    """
    path = Path(path)
    if not isinstance(gaussians, Gaussians):
        raise TypeError(f"gaussians is a {type(gaussians).__name__}: pass a jax_splat.Gaussians.")
    with naming(path), np.errstate(all="ignore"):
        format_name, write = choose_writer(path, spz_ply_axes=spz_ply_axes)
        shift = _checked_offset(offset)
        check_up(up)
        Options(antialias=bool(antialias), footprint=footprint)  # Refuses what cannot be drawn.
        scene = SceneArrays.from_gaussians(gaussians)
        if footprint == "surfel":
            scene = scene._replace(log_scales=scene.log_scales.copy())
            scene.flatten()
        usable = scene.usable_rows()
        notes = []
        if not usable.all():
            # A run that diverged must not replace its last good checkpoint with nothing.
            if not usable.any():
                raise ValueError("none of the Gaussians holds valid values, so nothing was saved.")
            notes.append(left_out(usable, _WHY_BAD))
            scene = scene.take(usable)
        header = SceneInfo(
            format_name, len(scene.means), scene.degree, bool(antialias), shift, up, (), footprint
        )
        with replacing(path) as file:
            notes += write(file, scene, header)
    for note in notes:
        warn(path, note)


def output_format(path: str | os.PathLike[str]) -> str:
    """The format that `save` would write under this name. Raises ValueError if there is none."""
    path = Path(path)
    with naming(path):
        return choose_writer(path)[0]


def _checked_offset(offset: ArrayLike) -> Float64[np.ndarray, "3"]:
    try:
        values = np.array(offset, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (3,) or not np.isfinite(values).all():
        raise ValueError(f"offset is {' '.join(repr(offset).split())}: pass three finite numbers.")
    return values
