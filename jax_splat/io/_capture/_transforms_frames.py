"""The frames of one `transforms.json`, with the splits that name each."""

from pathlib import Path
from typing import Any, NamedTuple

from jax_splat.io._capture._folder import normalized
from jax_splat.io._capture._json import read_json, shown
from jax_splat.io._capture._source import Split
from jax_splat.io._capture._splits import SPLIT_NAMES
from jax_splat.io._capture._text import listing
from jax_splat.io._messages import warn

# ScanNet++ has test_frames beside frames.
_FRAME_LISTS = {"frames": ""} | {f"{word}_frames": word for word in SPLIT_NAMES}


class Frame(NamedTuple):
    """`header` has the values at the top of the file, and `fields` the frame's own."""

    file: Path
    header: dict[str, Any]
    fields: dict[str, Any]
    name: str
    splits: set[Split]

    @property
    def where(self) -> str:
        return f"{self.file}, frame {self.name!r}"


def split_of_file(file: Path) -> Split | None:
    _, separator, word = file.stem.lower().rpartition("_")
    return SPLIT_NAMES.get(word) if separator else None


def read_frames(file: Path) -> list[Frame]:
    header = read_json(file)
    rows = _rows(file, header)
    listed = _listed(file, header)
    frames = []
    for label, row, split in rows:
        if not isinstance(row, dict):
            raise ValueError(f"{file}, {label} is {shown(row)}: make it an object.")
        split = split or split_of_file(file) or SPLIT_NAMES.get(str(row.get("split")).lower())
        if "file_path" not in row and split in ("test", "val"):
            continue  # A camera path to render, with no photos.
        if not isinstance(name := row.get("file_path"), str):
            raise ValueError(f"{file}, {label} has no file_path: name its photo.")
        splits: set[Split] = {split} if split else listed.get(normalized(name), set())
        frames.append(Frame(file, header, row, name, splits))
    if unknown := sorted(listed.keys() - {normalized(frame.name) for frame in frames}):
        warn(file, f"its splits name {listing(unknown)}, which no frame has.")
    if len(frames) < len(rows):
        warn(file, f"skipped {len(rows) - len(frames):,} frames with no file_path.")
    return frames


def _rows(file: Path, document: Any) -> list[tuple[str, Any, Split | None]]:
    """Each frame with a label for messages, and the split of the list that it stands in."""
    values = document if isinstance(document, dict) else {}
    keys = [key for key in _FRAME_LISTS if isinstance(values.get(key), list)]
    if not keys:
        raise ValueError(f'{file} has no list of "frames": pass a transforms.json.')
    return [
        (f"{key[:-1].replace('_', ' ')} {index}", row, SPLIT_NAMES.get(_FRAME_LISTS[key]))
        for key in keys
        for index, row in enumerate(values[key])
        # Some programs use these keys for lists of numbers or names.
        if key == "frames" or isinstance(row, dict)
    ]


def _listed(file: Path, header: dict[str, Any]) -> dict[str, set[Split]]:
    listed: dict[str, set[Split]] = {}
    for word, split in SPLIT_NAMES.items():
        names = header.get(f"{word}_filenames", [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(
                f"{file}: {word}_filenames is {shown(names)}: make it a list of paths."
            )
        for name in names:
            listed.setdefault(normalized(name), set()).add(split)
    return listed
