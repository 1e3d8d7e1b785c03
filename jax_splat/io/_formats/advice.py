"""Says what a file, folder or archive that cannot be read really is, and what to do with it."""

import gzip
import zlib
from collections.abc import Iterable
from pathlib import Path

from jax_splat.io._formats.gltf import container as gltf
from jax_splat.io._formats.spz import container as spz

_SCENE_SUFFIXES = (".ply", ".splat", ".spz", ".sog", ".glb", ".ksplat")
_CONVERT = "which cannot be read: convert it to PLY with npm's @playcanvas/splat-transform"
_EXPORT = "export the scene as PLY from the program that wrote it"

# How a file starts, the suffixes that suit it, and what to say when it has another.
_SIGNATURES = [
    ((b"ply\n", b"ply\r"), [".ply"], "a PLY file: rename it to end in .ply"),
    ((spz.MAGIC,), [".spz"], "an SPZ file: rename it to end in .spz"),
    ((gltf.MAGIC,), [".glb"], "a binary glTF: rename it to end in .glb"),
    ((b"PK\3\4",), [".sog", ".zip"], "a zip archive: unpack it, or name it .sog if it is SOG"),
    ((spz.GZIP_MAGIC + b"\x08",), [], "compressed with gzip: unpack it first"),
    ((b"7z\xbc\xaf", b"Rar!", b"\xfd7zXZ", b"BZh", b"(\xb5/\xfd"), [], "packed: unpack it first"),
    ((b"version https://git-lfs",), [], "a Git LFS pointer: fetch the file with git lfs pull"),
    ((b"<!DOCTYPE", b"<!doctype", b"<html"), [], "a web page: download the file itself"),
    ((b"\x89PNG", b"\xff\xd8\xff", b"RIFF"), [], "a picture: pass a scene, or a SOG's meta.json"),
    ((b"\xff\xfep\0l\0y\0", b"\xfe\xff\0p\0l\0y"), [], "UTF-16 text: save it as ASCII or UTF-8"),
]
_OTHER_FORMATS = {
    (".ksplat",): f"a .ksplat file of GaussianSplats3D, {_CONVERT}",
    (".lcc", ".lcc2"): f"an LCC scene of XGRIDS, {_CONVERT}",
    (".csv",): f"a CSV table, {_CONVERT}",
    (".gltf",): "glTF as text, which cannot be read: export it as one binary .glb",
    (".usd", ".usda", ".usdc", ".usdz"): f"a USD scene, which cannot be read: {_EXPORT}",
    (".ckpt", ".pt", ".pth", ".psht"): f"a trainer's own checkpoint or project: {_EXPORT}",
    (".tar",): "a tar archive: unpack it first",
}


def true_kind(path: Path) -> str | None:
    """What the file is and what to do, if its suffix or first bytes show that it is no scene."""
    suffix = path.suffix.lower()
    for suffixes, verdict in _OTHER_FORMATS.items():
        if suffix in suffixes:
            return verdict
    start = _first_bytes(path)
    for signatures, suffixes, verdict in _SIGNATURES:
        if start.startswith(signatures) and suffix not in suffixes:
            return verdict
    return None


def scenes_among(names: Iterable[str]) -> str:
    """The first few that name a scene file, for a message."""
    # macOS adds a hidden twin of each file.
    scenes = sorted(
        name for name in names if name.lower().endswith(_SCENE_SUFFIXES) and "/._" not in f"/{name}"
    )
    return ", ".join(repr(name[-200:]) for name in scenes[:3]) + " and more" * (len(scenes) > 3)


def _first_bytes(path: Path) -> bytes:
    """Looks through the gzip around an SPZ file, and takes a damaged one for nothing known."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start.startswith(spz.GZIP_MAGIC):
        return start.lstrip()
    try:
        with gzip.open(path) as file:
            return spz.MAGIC if file.read(len(spz.MAGIC)) == spz.MAGIC else start
    except (EOFError, OSError, zlib.error):
        return b""
