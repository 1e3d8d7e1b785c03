"""Tells which files are the video or the photos, among whatever else a folder holds."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jax_splat.io._capture import holds_capture, listing

LEAST_PHOTOS = 3

_VIDEO = {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".3gp", ".mpg"}
_VIDEO |= {".mpeg", ".wmv"}
_HEIF = {".heic", ".heif", ".hif"}
_PHOTO = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", *_HEIF}
_RAW = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".exr"}
_LEFT_BY_SYSTEMS = (".", "__MACOSX", "@eaDir")
_NO_PHOTO = re.compile(
    r"(?<![a-z])(masks?|depths?|normals|confidence|segmentation|thumb(nail)?s|images_[248]/)"
    r"((?<=/)|(?![a-z]))",
    re.IGNORECASE,
)
_MAX_DEPTH = 3
_HASHED_BYTES = 2**16


@dataclass(frozen=True)
class Input:
    """One video, or photos in the order of their names.

    Attributes:
        path: The video, or the photos' folder.
        left_out: Pictures whose names say that they are masks, depth maps or smaller copies.
    """

    path: Path
    photos: tuple[Path, ...] = ()
    left_out: tuple[Path, ...] = ()

    @property
    def is_video(self) -> bool:
        return not self.photos

    @property
    def kind(self) -> str:
        return "frames" if self.is_video else "photos"

    def name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    def fingerprint(self) -> str:
        """The same wherever the input is moved or copied to."""
        digest = hashlib.sha256()
        for path in self.photos or [self.path]:
            digest.update(os.fsencode(f"{self.name(path)}\0{path.stat().st_size}\0"))
            with contextlib.suppress(PermissionError), path.open("rb") as file:
                digest.update(file.read(_HASHED_BYTES))
        return digest.hexdigest()


def needs_poses(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a video, or a folder with photos or a video and no capture in it."""
    path = Path(os.path.expanduser(path))
    if not path.is_dir():
        return path.is_file() and path.suffix.lower() in _VIDEO
    kinds = _PHOTO | _VIDEO | _RAW
    return not holds_capture(path) and any(file.suffix.lower() in kinds for file in _files(path))


def find_input(path: Path) -> Input:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist: pass a video or a folder of photos.")
    if not path.is_dir():
        if path.suffix.lower() in _PHOTO | _RAW:
            raise ValueError(f"{path} is one photo: pass the folder that holds them all.")
        return Input(path)
    # A file that links lead to again counts once, under its shortest path.
    deepest_first = sorted(_files(path), key=lambda file: -len(file.parts))
    files = sorted({file.resolve(): file for file in deepest_first}.values())
    pictures, videos, raws = (
        [file for file in files if file.suffix.lower() in kind] for kind in (_PHOTO, _VIDEO, _RAW)
    )
    # A phone's export may hold each photo both as it was taken and converted.
    converted = {file.with_suffix("") for file in pictures if file.suffix.lower() not in _HEIF}
    pictures = [
        file
        for file in pictures
        if file.suffix.lower() not in _HEIF or file.with_suffix("") not in converted
    ]
    others = {file for file in pictures if _NO_PHOTO.search(file.relative_to(path).as_posix())}
    if len(pictures) - len(others) < LEAST_PHOTOS:  # They are photos of a mask, then.
        others = set()
    if len(pictures) >= LEAST_PHOTOS:
        return Input(path, tuple(f for f in pictures if f not in others), tuple(sorted(others)))
    if len(videos) == 1:
        return Input(videos[0])
    if videos:
        names = listing([video.relative_to(path).as_posix() for video in videos])
        raise ValueError(f"{path} holds {len(videos):,} videos, {names}: pass one of them.")
    if raws:
        raise ValueError(f"{path} holds raw files, such as {raws[0].name}: export them as JPEG.")
    raise ValueError(
        f"{path} holds no video and {len(pictures)} JPEG, HEIC, PNG, WebP or TIFF photo(s): pass a "
        f"folder with at least {LEAST_PHOTOS}, and better 30 or more."
    )


def _files(folder: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(_LEFT_BY_SYSTEMS):
            continue
        with contextlib.suppress(PermissionError):
            if entry.is_file():
                yield entry
            elif depth and entry.is_dir():
                yield from _files(entry, depth - 1)
