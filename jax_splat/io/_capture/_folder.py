"""Finds files by names that were written on another system."""

import contextlib
import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from jax_splat.io._capture._text import decode

# The last three cannot be read, but finding them gives a better message than missing them.
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm")
_IMAGE_SUFFIXES += (".exr", ".heic", ".dng")
_MAX_DEPTH = 32
# A file in Shift JIS is read as Latin-1, where a single name from it may pass for Windows-1252.
_LATIN_1_AS_WINDOWS = {byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 160)}


class Match(NamedTuple):
    path: Path
    # Found only after dropping leading folders or changing the suffix.
    is_guess: bool


def normalized(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def leads_outside(name: str) -> bool:
    first = normalized(name).split("/")[0]
    return first in ("", "..") or first.endswith(":")


class Folder:
    """Looks names up in directory listings, so that no name can lead outside `root`.

    Either slash separates folders. Case and Unicode normal form may differ from the disk's.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def file(self, name: str) -> Path | None:
        path = self._entry(name)
        return path if path and path.is_file() else None

    def subfolder(self, name: str) -> Path | None:
        path = self._entry(name)
        return path if path and path.is_dir() else None

    def image(self, name: str) -> Path | None:
        """As `file`, for a name that may lack its suffix."""
        candidates = (self.file(normalized(name) + suffix) for suffix in ("", *_IMAGE_SUFFIXES))
        return next(filter(None, candidates), None)

    def search(self, names: Iterable[str]) -> dict[str, Match]:
        """Finds files that may since have been moved here or converted. Leaves out the rest."""
        names = list(names)
        found = {name: match for name in set(map(normalized, names)) if (match := self._best(name))}
        # A guess that lands on another name's file is wrong for at least one of them.
        claims = Counter(match.path for match in found.values())
        return {
            name: match
            for name in names
            if (match := found.get(normalized(name)))
            and not (match.is_guess and claims[match.path] > 1)
        }

    def _best(self, name: str) -> Match | None:
        if path := self.image(name):
            return Match(path, is_guess=False)
        parts = name.split("/")
        # Within a folder that is here, a file that is not here is simply missing.
        was_moved = leads_outside(name) or not self.subfolder(parts[0])
        starts = range(max(0, len(parts) - _MAX_DEPTH), len(parts)) if was_moved else [0]
        for start in starts:
            tail = "/".join(parts[start:])
            stem, suffix = posixpath.splitext(tail)
            path = self.image(tail) or (suffix.lower() in _IMAGE_SUFFIXES and self.image(stem))
            if path:
                return Match(path, is_guess=Path(name) != Path(os.path.abspath(path)))
        return None

    def _entry(self, name: str) -> Path | None:
        path = self.root
        for part in PurePosixPath(normalized(name)).parts:
            spellings = self._listing(path).get(folded(part), [])
            if part not in spellings and len(spellings) != 1:
                return None
            path = path / (part if part in spellings else spellings[0])
        return path

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            spellings: dict[str, list[str]] = {}
            for entry in os.listdir(folder) if folder.is_dir() else ():
                spellings.setdefault(folded(decode(os.fsencode(entry))), []).append(entry)
            self._listings[folder] = spellings
        return self._listings[folder]


def shrunk_folders(root: Path, name: str) -> list[tuple[Path, int]]:
    """Those such as `images_4`, with how far their photos are shrunk. The largest come first."""
    pattern = re.compile(re.escape(name) + r"_([1-9][0-9]?)", re.IGNORECASE)
    matches = ((entry, pattern.fullmatch(entry.name)) for entry in sorted(root.iterdir()))
    folders = [(entry, int(match[1])) for entry, match in matches if match and entry.is_dir()]
    return sorted(folders, key=lambda folder: folder[1])


def image_files(folder: Path, depth: int = 0) -> list[Path]:
    """Those in `folder`, and up to `depth` folders further down. macOS's `._` files are none."""
    files = []
    with contextlib.suppress(PermissionError):
        for entry in sorted(folder.iterdir()):
            if entry.suffix.lower() in _IMAGE_SUFFIXES and not entry.name.startswith("."):
                files += [entry] * entry.is_file()
            elif depth and entry.is_dir():
                files += image_files(entry, depth - 1)
    return files


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.translate(_LATIN_1_AS_WINDOWS)).casefold()
