"""Loads, saves and describes scenes, choosing the format by the file's suffix."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jax_splat import Gaussians
from jax_splat.io._atomic import replacing
from jax_splat.io._messages import naming
from jax_splat.io._ply import PlyReader, write_ply
from jax_splat.io._ply_header import read_header
from jax_splat.io._scene_arrays import SceneArrays
from jax_splat.io._scene_info import SceneInfo
from jax_splat.io._sog import SogReader


def _reader(path: Path) -> PlyReader | SogReader:
    path.stat()
    return PlyReader(read_header(path)) if path.suffix.lower() == ".ply" else SogReader(path)


def load(path: str | os.PathLike[str]) -> Gaussians:
    """Reads a scene. Its colours are always `Harmonics`."""
    path = Path(path)
    with naming(path), np.errstate(all="ignore"):
        return _reader(path).read().to_gaussians()


def info(path: str | os.PathLike[str]) -> SceneInfo:
    """Describes a scene file without decoding its Gaussians."""
    path = Path(path)
    with naming(path), np.errstate(all="ignore"):
        return _reader(path).info


def save(
    path: str | os.PathLike[str],
    gaussians: Gaussians,
    *,
    antialias: bool = False,
    offset: ArrayLike = (0.0, 0.0, 0.0),
) -> None:
    """Writes a scene."""
    path = Path(path)
    with naming(path):
        if path.suffix.lower() != ".ply":
            raise ValueError("its suffix names no format that can be written: use .ply.")
        scene = SceneArrays.from_gaussians(gaussians)
        header = SceneInfo(
            "ply", len(scene.means), scene.degree, antialias, np.array(offset, float)
        )
        with replacing(path) as file:
            write_ply(file, scene, header)
