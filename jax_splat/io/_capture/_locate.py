"""Finds the capture at or near a path, or says why there is none."""

import contextlib
import itertools
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from jax_splat.io._capture._colmap_layout import find_models
from jax_splat.io._capture._text import listing
from jax_splat.io._capture._transforms import find_transforms
from jax_splat.io._messages import warn

_MAX_DEPTH = 3
# Bounds the search, should the path be a whole disk.
_MAX_FOLDERS = 200

_FIND_POSES = (
    "poses first, which `jax-splat poses` finds and `jax-splat train` keeps in OUT/capture."
)
_EXPORT = "export the cameras as COLMAP from the program that made it"
_CONVERT = "convert it with nerfstudio's `ns-process-data {}`, or export as COLMAP"
# For the names of files: what they hold, and the way out. The first that matches is reported.
_OTHER_POSES = (
    ("*transforms*.json", "a transforms.json under another name", "pass that file"),
    ("keyframes", "Polycam's raw data", _CONVERT.format("polycam")),
    ("*.r3d", "Record3D's data", _CONVERT.format("record3d")),
    ("*.psx *.psz", "a Metashape project", _EXPORT),
    ("*.rcproj *.rsproj *.rcalign *.rsalign", "a RealityScan project", _EXPORT),
    ("*.csv", "poses as a table, such as RealityScan writes", _EXPORT),
    ("*.xml", "poses as XML, such as Metashape writes", _EXPORT),
    ("*.xmp", "poses as XMP, such as RealityScan writes", _EXPORT),
    ("poses_bounds.npy", "LLFF's poses", "add the COLMAP model that they were made from"),
    (
        "*.out *.nvm *.sfm *.mvs *.abc *.fbx sfm_data.* reconstruction.json cameras.json",
        "another program's poses",
        _EXPORT,
    ),
    ("database.db", "COLMAP's matches, but no poses", "run `colmap mapper` to make a model"),
    ("*.zip *.tar *.tar.gz *.tgz *.7z *.rar", "a capture in an archive", "unpack it first"),
)


def locate(path: Path) -> Path:
    """`path` if it is a capture, or else the only capture inside it."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: pass the capture's folder.")
    if find_transforms(path) or find_models(path):
        return path
    if not path.is_dir():
        advice = _other_poses([path], path.parent) or (
            f"Pass a folder or a transforms.json. A video needs {_FIND_POSES}"
        )
        raise ValueError(f"{path} is not a capture. {advice}")
    folders = _searched(path)
    captures = [folder for folder in folders if _is_capture(folder)]
    if len(captures) == 1:
        way = [folder for folder in (path, *folders) if folder in captures[0].parents]
        if any(len(_entries(folder)) > 1 for folder in way):
            warn(path, f"it is no capture itself, so using {captures[0]}.")
        return captures[0]
    if captures:
        names = [folder.relative_to(path).as_posix() for folder in captures]
        advice = f"It holds {len(names)} captures, {listing(names)}: pass one of those folders."
    else:
        advice = poses_nearby(path) or f"Pass the folder that does. Photos alone need {_FIND_POSES}"
    raise FileNotFoundError(
        f"{path} holds no transforms.json and no COLMAP model (such as sparse/0/cameras.bin). "
        f"{advice}"
    )


def holds_capture(folder: Path) -> bool:
    """Whether `locate` finds any, one or several."""
    return any(map(_is_capture, [folder, *_searched(folder)]))


def poses_nearby(folder: Path) -> str | None:
    """A sentence on what may be the poses of the folder's photos, and how to use them."""
    if _is_capture(parent := folder.resolve().parent):
        return f"The folder above is a capture: pass {parent}."
    entries = [entry for inner in (folder, *_searched(folder)) for entry in _entries(inner)]
    return _other_poses(entries, folder)


def _searched(folder: Path) -> list[Path]:
    return list(itertools.islice(_folders_below(folder), _MAX_FOLDERS))


def _is_capture(folder: Path) -> bool:
    with contextlib.suppress(PermissionError):
        return bool(find_transforms(folder) or find_models(folder))
    return False


def _entries(folder: Path) -> list[Path]:
    """Less what systems and archivers leave behind."""
    with contextlib.suppress(PermissionError):
        return sorted(e for e in folder.iterdir() if not e.name.startswith((".", "__MACOSX")))
    return []


def _folders_below(path: Path) -> Iterator[Path]:
    """The nearest first, and none inside a capture."""
    parents = [path]
    for _ in range(_MAX_DEPTH):
        children = []
        for child in (entry for parent in parents for entry in _entries(parent) if entry.is_dir()):
            yield child
            children += [child] * (not _is_capture(child))
        parents = children


def _other_poses(entries: list[Path], root: Path) -> str | None:
    for patterns, contents, remedy in _OTHER_POSES:
        for entry in entries:
            if any(fnmatchcase(entry.name.lower(), pattern) for pattern in patterns.split()):
                return f"{entry.relative_to(root).as_posix()!r} may be {contents}: {remedy}."
    return None
