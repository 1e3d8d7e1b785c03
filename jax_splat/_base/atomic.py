"""Writes a file whole or not at all. Every layer may use this private module."""

import contextlib
import errno
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# What a kill leaves of a file or a folder that was being written.
DRAFT = re.compile(r"\.jax-splat-[0-9a-f]{16}\.tmp")

_drafts: set[Path] = set()
_making_draft = threading.RLock()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    target = Path(os.path.realpath(path))  # Writes through a link, as open() does.
    try:
        # A rename would replace a read-only file or a device without asking.
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise PermissionError(errno.EACCES, "Not a file that can be overwritten")
        with draft_in(target.parent) as draft:
            with draft.open("r+b") as file:
                with contextlib.suppress(OSError):  # No old file, or no modes on this disk.
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextlib.contextmanager
def filling(path: Path) -> Iterator[Path]:
    """A folder whose files arrive in `path` once the block ends without an error."""
    # An existing folder stays the same folder: a shell may stand in it, or it may be a mount.
    with draft_in(path if path.is_dir() else path.parent, is_folder=True) as draft:
        yield draft
        path.mkdir(exist_ok=True)
        for file in sorted(draft.iterdir()):
            file.replace(path / file.name)
    remove_drafts(path)


@contextlib.contextmanager
def draft_in(folder: Path, *, is_folder: bool = False) -> Iterator[Path]:
    """A new hidden file or folder, which is removed unless the block renames it."""
    draft = folder / f".jax-splat-{secrets.token_hex(8)}.tmp"
    try:
        with _making_draft:
            _drafts.add(draft)
            (draft.mkdir if is_folder else draft.touch)(exist_ok=False)
        yield draft
    finally:
        _remove(draft)
        _drafts.discard(draft)


def remove_drafts(folder: Path) -> None:
    """Those that a kill has left."""
    for path in folder.glob(".*"):
        if DRAFT.fullmatch(path.name):
            _remove(path)


def abandon_drafts() -> None:
    """For a process that is about to end without unwinding. No other thread can begin another."""
    _making_draft.acquire()
    for draft in list(_drafts):
        _remove(draft)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with contextlib.suppress(OSError):
        draft.unlink()
