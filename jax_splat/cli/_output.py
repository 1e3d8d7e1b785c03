"""Checks that a command may write where it was told to, and writes JSON there."""

import errno
import json
import os
from pathlib import Path

from jax_splat._base.atomic import replacing


def check_can_write(path: Path, *, overwrite: bool) -> None:
    """Fails before, not after, the work that the file was to hold."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder: choose another name.")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists: pass --overwrite to replace it, or choose another name.")
    check_parent(path)


def check_parent(path: Path) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"{path.parent} is not a folder: create it, or choose another name.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write into this folder", str(path.parent))


def check_new_folder(path: Path) -> None:
    if os.path.lexists(path) and (not path.is_dir() or any(path.iterdir())):
        raise ValueError(f"{path} is in use: name a new or empty folder.")
    check_parent(path)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1).encode() + b"\n")
