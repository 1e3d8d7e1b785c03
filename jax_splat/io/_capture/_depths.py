"""Finds the photos' depth maps, and reports those that cannot be used."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jax_splat.io._capture._depth_file import MILLIMETRE, DepthFile
from jax_splat.io._capture._folder import Folder, normalized, shrunk_folders
from jax_splat.io._capture._json import number, shown
from jax_splat.io._capture._lens import same_aspect
from jax_splat.io._capture._source import PosedPhoto, Reconstruction
from jax_splat.io._capture._text import listing
from jax_splat.io._capture._transforms_frames import Frame
from jax_splat.io._messages import warn

_FOLDERS, _SUFFIXES = ("depths", "depth"), (".npy", ".png", ".tif", ".tiff")
# nerfstudio's and instant-ngp's.
_PATH_KEYS = "depth_file_path", "depth_path"
_UNIT_KEYS = "depth_unit_scale_factor", "integer_depth_scale"


def with_depths(
    photos: list[PosedPhoto], source: Reconstruction, unit: float | None
) -> list[PosedPhoto]:
    """A fault is only a warning, since most uses of a capture need no depth."""
    folder = Folder(source.root.absolute())
    by_name = _by_name(photos, folder, source.downscale)
    results, faults, stretched = [], [], []
    for posed in photos:
        try:
            if file := _file(posed, source, folder, by_name.get(posed.name), unit):
                stretched += [posed.name] * _is_stretched(file, posed)
            results.append(replace(posed, depth=file))
        except (ValueError, OSError) as error:
            results.append(posed)
            faults.append(error)
    if faults:
        warn(source.path, f"not using {len(faults):,} of the depth maps, since {faults[0]}")
    if stretched:
        warn(
            source.path,
            f"the depth maps of {listing(stretched)} have another aspect ratio than their photos. "
            "They are taken as stretched; if they were cropped, pad them with zeros.",
        )
    return results


def _file(
    posed: PosedPhoto, source: Reconstruction, folder: Folder, path: Path | None, unit: float | None
) -> DepthFile | None:
    if (frame := source.frames.get(posed.name)) is None:
        return path and DepthFile(path, unit)
    if name := next((str(frame.fields[key]) for key in _PATH_KEYS if frame.fields.get(key)), ""):
        first, _, rest = normalized(name).partition("/")
        match = folder.search([name]).get(name)
        # Maps are named after their photos, so the search for a missing one may end at the photo.
        named = match and match.path != posed.photo.path and match.path
        if not (path := named or folder.image(f"{first}_{source.downscale}/{rest}") or path):
            raise ValueError(f"{shown(name)} is not in {folder.root}: put it there.")
    return path and DepthFile(path, unit or _stated_unit(frame, is_named=bool(name)))


def _stated_unit(frame: Frame, *, is_named: bool) -> float | None:
    """As in nerfstudio, a file that a frame names counts millimetres, whatever its type."""
    fields = frame.header | frame.fields
    keys = [key for key in _UNIT_KEYS if key in fields][:1]
    if not (keys or is_named):
        return None
    unit = 1 if keys else MILLIMETRE
    # The poses have been scaled by this, and the maps have not.
    for key in keys + ["applied_scale"] * ("applied_scale" in fields):
        if not 0 < (factor := number(key, fields[key])) < math.inf:
            raise ValueError(f"{key} is {factor:g}: make it a number above 0.")
        unit *= factor
    return unit


def _by_name(photos: list[PosedPhoto], folder: Folder, downscale: int) -> dict[str, Path]:
    """The maps in the usual folders. One whose name fits several photos belongs to none."""
    tops = [(name, 1) for name in _FOLDERS if folder.subfolder(name)]
    tops += [(top.name, k) for name in _FOLDERS for top, k in shrunk_folders(folder.root, name)]
    tops.sort(key=lambda top: (top[1] != downscale, top[1]))

    def candidates(photo: Path) -> Iterator[str]:
        parts = photo.relative_to(folder.root).parts
        for top, _ in tops:
            for start in range(len(parts)):
                name = "/".join([top, *parts[start:]])
                for stem in (posixpath.splitext(name)[0], name):
                    yield from (stem + suffix for suffix in _SUFFIXES)

    found = {
        posed.name: next(filter(None, map(folder.file, candidates(posed.photo.path))), None)
        for posed in photos
    }
    claims = Counter(found.values())
    return {name: path for name, path in found.items() if path and claims[path] == 1}


def _is_stretched(file: DepthFile, posed: PosedPhoto) -> bool:
    size, photo = file.size(), posed.photo
    if same_aspect(size, photo.size):
        return False
    if not same_aspect(size[::-1], photo.size):
        return True
    if photo.turn is None:
        raise ValueError(
            f"{file.path} is {size[0]}×{size[1]} but its photo is {photo.size[0]}×{photo.size[1]}: "
            "turn it to lie as the photo's stored pixels do."
        )
    return False
