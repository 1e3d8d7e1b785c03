"""Keeps other processes out of a folder, until this one lets go or dies."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(folder: Path, activity: str) -> Iterator[None]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder: choose another name.")
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some network disks have no locks.
            if error.errno == errno.EWOULDBLOCK:
                raise ValueError(
                    f"another process is {activity} in {folder}: stop it, or use another folder."
                ) from None
        yield
    finally:
        os.close(descriptor)
