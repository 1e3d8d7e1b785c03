"""Chooses a reader or writer by suffix, and says what a mislabelled file really is."""

import functools
import gzip
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Protocol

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
from jax_splat.io._formats.spz.container import GZIP_MAGIC, MAGIC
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
# How a file starts, the suffixes that suit it, and what to say when it has another.
_SIGNATURES = [
    ((b"ply\n", b"ply\r"), [".ply"], "a PLY file: rename it to end in .ply"),
    ((MAGIC,), [".spz"], "an SPZ file: rename it to end in .spz"),
    ((b"glTF",), [".glb"], "a binary glTF: rename it to end in .glb"),
    ((b"PK\3\4",), [".sog", ".zip"], "a zip archive: unpack it, or name it .sog if it is SOG"),
    ((GZIP_MAGIC + b"\x08",), [], "compressed with gzip: unpack it first"),
    ((b"version https://git-lfs",), [], "a Git LFS pointer: fetch the file with git lfs pull"),
    ((b"<!DOCTYPE", b"<!doctype", b"<html"), [], "a web page: download the file itself"),
    ((b"\x89PNG", b"\xff\xd8\xff", b"RIFF"), [], "a picture: pass a scene, or a SOG's meta.json"),
    ((b"\xff\xfep\0l\0y\0", b"\xfe\xff\0p\0l\0y"), [], "UTF-16 text: save it as ASCII or UTF-8"),
]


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
        start = _first_bytes(path)
        for signatures, suffixes, verdict in _SIGNATURES:
            if start.startswith(signatures) and suffix not in suffixes:
                raise ValueError(f"it is {verdict}.") from None
        raise


def choose_writer(path: Path, *, spz_ply_axes: bool = False) -> tuple[str, Writer]:
    """The format's name and its writer."""
    for suffix, (name, write) in _WRITERS.items():
        if path.name.lower().endswith(suffix):
            if name == "spz":
                return name, functools.partial(write_spz, ply_axes=spz_ply_axes)
            return name, write
    raise ValueError(f"its suffix names no format that can be written: use {', '.join(_WRITERS)}.")


def _first_bytes(path: Path) -> bytes:
    """Looks through the gzip around an SPZ file, and takes a damaged one for nothing known."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start.startswith(GZIP_MAGIC):
        return start.lstrip()
    try:
        with gzip.open(path) as file:
            return MAGIC if file.read(len(MAGIC)) == MAGIC else start
    except (EOFError, OSError, zlib.error):
        return b""
