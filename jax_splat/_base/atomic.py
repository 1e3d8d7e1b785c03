"""Writes a file whole or not at all. Every layer may use this private module."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    target = Path(os.path.realpath(path))  # Writes through a link, as open() does.
    draft = target.with_name(f".jax-splat-{secrets.token_hex(8)}.tmp")
    try:
        # A rename would replace a read-only file or a device without asking.
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise PermissionError(errno.EACCES, "Not a file that can be overwritten")
        with draft.open("xb") as file:
            with contextlib.suppress(OSError):  # No old file, or no modes on this disk.
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
