"""Checks that results may be written where they were asked for, and names and writes them."""

import errno
import json
import os
import re
from pathlib import Path, PurePosixPath

from jax_splat._base.arguments import argument
from jax_splat._base.atomic import DRAFT, replacing

# Of up to four bytes each, in a name of at most 255.
_MAX_NAME_CHARACTERS = 50


def check_can_write(path: Path, *, overwrite: bool) -> None:
    """Fails before, not after, the work that the file was to hold."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder: choose another name.")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(
            f"{path} exists: pass {argument('overwrite', True)} to replace it, or choose another "
            "name."
        )
    check_parent(path)


def check_parent(path: Path) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"{path.parent} is not a folder: create it, or choose another name.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write into this folder", str(path.parent))


def check_new_folder(path: Path) -> None:
    is_empty = path.is_dir() and all(DRAFT.fullmatch(file.name) for file in path.iterdir())
    if os.path.lexists(path) and not is_empty:
        raise ValueError(f"{path} is in use: name a new or empty folder.")
    check_parent(path)


def picture_name(number: int, count: int, photo: str | None = None) -> str:
    """A plain file name, which the number keeps apart from all others whatever the photo's is."""
    digits = f"{number:0{max(4, len(str(count - 1)))}}"
    if photo is None:
        return f"{digits}.png"
    stem = photo.removesuffix(PurePosixPath(photo).suffix)
    words = re.sub(r"[^\w-]+", "_", stem).strip("_")
    return f"{digits}-{words[-_MAX_NAME_CHARACTERS:]}.png"


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1).encode() + b"\n")
