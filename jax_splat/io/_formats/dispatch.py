"""Chooses a reader or writer by suffix."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Protocol

from jax_splat.io._formats.advice import true_kind
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.gltf.reader import GltfReader
from jax_splat.io._formats.gltf.writer import write_glb
from jax_splat.io._formats.ply.compressed import (
    CompressedPlyReader,
    is_compressed,
    write_compressed_ply,
)
from jax_splat.io._formats.ply.header import read_header
from jax_splat.io._formats.ply.plain import PlyReader, write_ply
from jax_splat.io._formats.sog.reader import SogReader
from jax_splat.io._formats.sog.writer import write_sog
from jax_splat.io._formats.splat import SplatReader, write_splat
from jax_splat.io._formats.spz.values import SpzReader, write_spz
from jax_splat.io._scene_info import SceneInfo


class Reader(Protocol):
    """Made from the header alone; `read` decodes the rows."""

    info: SceneInfo

    def read(self) -> SceneArrays: ...


# Returns a sentence for each thing that the format could not keep.
Writer = Callable[[BinaryIO, SceneArrays, SceneInfo], list[str]]


def _ply_reader(path: Path) -> Reader:
    header = read_header(path)
    return CompressedPlyReader(header) if is_compressed(header) else PlyReader(header)


_READERS: dict[str, Callable[[Path], Reader]] = {
    ".ply": _ply_reader,
    ".splat": SplatReader,
    ".spz": SpzReader,
    ".sog": SogReader,
    ".zip": SogReader,
    ".json": SogReader,
    ".glb": GltfReader,
}
# The longer suffix comes first.
_WRITERS: dict[str, tuple[str, Writer]] = {
    ".compressed.ply": ("compressed-ply", write_compressed_ply),
    ".ply": ("ply", write_ply),
    ".splat": ("splat", write_splat),
    ".spz": ("spz", write_spz),
    ".sog": ("sog", write_sog),
    ".glb": ("glb", write_glb),
}


def open_reader(path: Path, *, spz_ply_axes: bool = False) -> Reader:
    if path.is_dir():
        return SogReader(path)
    # Also keeps out pipes and devices, which could block for ever.
    if path.stat().st_size == 0:
        raise ValueError("it is empty: copy or export it again.")
    suffix = path.suffix.lower()
    try:
        if suffix not in _READERS:
            raise ValueError(
                "its suffix names no format that can be read: "
                "pass .ply, .splat, .spz, .sog, .glb, or a SOG folder or its meta.json."
            )
        if suffix == ".spz":
            return SpzReader(path, ply_axes=spz_ply_axes)
        return _READERS[suffix](path)
    except ValueError:
        # Only after a failure, since a .splat file may start with any bytes.
        if kind := true_kind(path):
            raise ValueError(f"it is {kind}.") from None
        raise


def choose_writer(path: Path, *, spz_ply_axes: bool = False) -> tuple[str, Writer]:
    """The format's name and its writer."""
    for suffix, (name, write) in _WRITERS.items():
        if path.name.lower().endswith(suffix):
            if name == "spz":
                return name, functools.partial(write_spz, ply_axes=spz_ply_axes)
            return name, write
    raise ValueError(f"its suffix names no format that can be written: use {', '.join(_WRITERS)}.")
