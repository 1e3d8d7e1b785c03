"""`transforms.json`, as Blender scripts, instant-ngp and nerfstudio write it."""

from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

from jax_splat.io._capture._folder import Folder, normalized
from jax_splat.io._capture._json import read_json, shown
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._point_file import read_point_file
from jax_splat.io._capture._source import (
    NO_POINTS,
    Mask,
    Points,
    PosedPhoto,
    Reconstruction,
    Split,
    report_search,
)
from jax_splat.io._capture._text import listing
from jax_splat.io._capture._transforms_camera import frame_camera, has_focal
from jax_splat.io._messages import warn

# A photo in several splits goes to the first, so that none is both trained on and held out.
_SPLITS: tuple[Split, ...] = ("train", "test", "val")


class _Frame(NamedTuple):
    file: Path
    header: dict[str, Any]
    fields: dict[str, Any]
    name: str
    splits: list[Split]

    @property
    def where(self) -> str:
        return f"{self.file}, frame {self.name!r}"


def find_transforms(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".json" else []
    folder = Folder(path)
    train, test, val = (folder.file(f"transforms_{split}.json") for split in _SPLITS)
    return [file for file in (train or folder.file("transforms.json"), test, val) if file]


def read_transforms(files: list[Path]) -> Reconstruction:
    """Joins the files, which lie in one folder."""
    folder = Folder(files[0].parent)
    where = files[0] if len(files) == 1 else folder.root / "transforms*.json"
    documents = {file: _document(file) for file in files}
    frames = [frame for file in files for frame in _frames(file, *documents[file])]
    if not frames:
        raise ValueError(f"{where} lists no frames: export it again.")
    if not any(has_focal(frame.fields) or has_focal(frame.header) for frame in frames):
        raise ValueError(f"{where} has no focal length: add fl_x or camera_angle_x.")
    names = [frame.name for frame in frames]
    found = folder.search(names)
    report_search(where, folder, names, found)

    by_photo: dict[Path, list[_Frame]] = {}
    for frame in frames:
        if frame.name in found:
            by_photo.setdefault(found[frame.name].path, []).append(frame)
    # Beside test frames alone, the frames that no split names are the ones to train on.
    named = {split for frame in frames for split in frame.splits}
    default: Split | None = "train" if named and "train" not in named else None

    photos, leaked = [], []
    for path, uses in by_photo.items():
        name, photo = path.relative_to(folder.root).as_posix(), Photo.measure(path)
        splits: list[Split] = [s for s in _SPLITS if any(s in frame.splits for frame in uses)]
        split = splits[0] if splits else default
        if split == "train" and len(splits) > 1:
            leaked.append(name)
        for frame in [frame for frame in uses if split in frame.splits] or uses:
            lens, pose = frame_camera(frame.fields, frame.header, photo.size, frame.where)
            mask = _named_mask(frame, folder, by_photo)
            photos.append(PosedPhoto(name, photo, lens, pose, mask, split))
    # With no size stated, shrunk photos show only in a principal point at or past their edge.
    is_sized = any(keys & {"w", "h"} for f in frames for keys in (f.fields.keys(), f.header.keys()))
    if not is_sized and any(posed.lens.center[0] > 0.9 * posed.photo.size[0] for posed in photos):
        warn(where, "cx is far off centre: if the photos were shrunk, add the original w and h.")
    if leaked:
        warn(where, f"not holding out {listing(leaked)}, also listed for training.")
    points = _points(files[0], documents[files[0]][0], folder)
    return Reconstruction(
        path=where, lenses_path=where, root=folder.root, photos=photos, points=points
    )


def _document(file: Path) -> tuple[dict[str, Any], list[Any]]:
    """The values at the top of the file, and its frames."""
    document = read_json(file)
    if not isinstance(document, dict) or not isinstance(document.get("frames"), list):
        raise ValueError(f'{file} has no list of "frames": pass a transforms.json.')
    frames = document.pop("frames")
    return document, frames


def _frames(file: Path, header: dict[str, Any], rows: list[Any]) -> list[_Frame]:
    own: list[Split] = [split for split in _SPLITS if file.stem.lower().endswith(f"_{split}")]
    listed = {split: _listed(file, header, split) for split in _SPLITS}
    frames = []
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise ValueError(f"{file}, frame {index} is {shown(row)}: make it an object.")
        if "file_path" not in row and own in (["test"], ["val"]):
            continue  # A camera path to render, with no photos.
        if not isinstance(name := row.get("file_path"), str):
            raise ValueError(f"{file}, frame {index} has no file_path: name its photo.")
        splits: list[Split] = [split for split in _SPLITS if normalized(name) in listed[split]]
        frames.append(_Frame(file, header, row, name, own or splits))
    if strays := sorted(set().union(*listed.values()) - {normalized(f.name) for f in frames}):
        warn(file, f"its splits name {listing(strays)}, which no frame has.")
    if len(frames) < len(rows):
        warn(file, f"skipped {len(rows) - len(frames):,} frames with no file_path.")
    return frames


def _listed(file: Path, header: dict[str, Any], split: Split) -> set[str]:
    names = header.get(f"{split}_filenames", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{file}: {split}_filenames is {shown(names)}: make it a list of paths.")
    return set(map(normalized, names))


def _named_mask(frame: _Frame, folder: Folder, paths: Container[Path]) -> Mask | None:
    if not (name := str(frame.fields.get("mask_path", ""))):
        return None
    match = folder.search([name]).get(name)
    # Masks are named after their photos, so the search for a missing one may end at the photo.
    if match is None or (match.is_guess and match.path in paths):
        raise FileNotFoundError(
            f"{frame.where}: the mask {shown(name)} is not in {folder.root}: "
            "put it there, or remove mask_path."
        )
    return Mask(Photo.measure(match.path))


def _points(file: Path, header: dict[str, Any], folder: Folder) -> Points:
    """nerfstudio writes them in the frame of the poses, with `applied_transform` applied."""
    name = str(header.get("ply_file_path", ""))
    if match := folder.search([name]).get(name):
        return read_point_file(match.path)
    if name:
        warn(file, f"no points, since {name!r} is not in {folder.root}.")
    return NO_POINTS
