"""Keeps compiled programs on disk with JAX's persistent cache, so that a second run is quick."""

import contextlib
import math
import os
import shutil
import sys
from pathlib import Path

import jax
import zstandard

MAX_BYTES = 256 * 2**20

# Touched by each check of the entries, so that the next one reads only those written since.
_CHECKED = "checked"


def default_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if os.path.isabs(base):
        return Path(base, "jax-splat")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "jax-splat"


def current_folder() -> str | None:
    """Where JAX keeps compiled programs, or None if it keeps none."""
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    return settings["jax_compilation_cache_dir"] or None


def enable_cache() -> None:
    """Changes only settings, so `jax.distributed.initialize` may follow."""
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    # A command's start is many short compilations.
    _set_default("jax_persistent_cache_min_compile_time_secs", 0.0)
    # XLA writes these by itself on a GPU, out of reach of `trim`.
    _set_default("jax_persistent_cache_enable_xla_caches", "none")
    # A folder that the user chose may serve other programs: nothing in it is ours to delete.
    if jax.config.values["jax_compilation_cache_dir"] is None:
        try:
            folder = default_folder()
            # Whoever can write an entry can run code as this user.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, RuntimeError):  # The second means that there is no home folder.
            return
        trim(folder, MAX_BYTES)
        remove_damaged(folder)
        if not os.access(folder, os.W_OK) or shutil.disk_usage(folder).free < MAX_BYTES:
            # No program is then slow enough to be written, and each failed write would warn.
            jax.config.update("jax_persistent_cache_min_compile_time_secs", math.inf)
        jax.config.update("jax_compilation_cache_dir", str(folder))


def _set_default(name: str, value: object) -> None:
    if name.upper() not in os.environ:
        jax.config.update(name, value)


def trim(folder: Path, max_bytes: int) -> None:
    """Deletes the entries used least recently.

    JAX's own bound reads the whole folder under a lock for each entry that it adds.
    """
    with contextlib.suppress(OSError):  # It is read-only, or another run is trimming it.
        entries = {path: path.stat() for path in folder.glob("*-cache")}
        excess = sum(status.st_size for status in entries.values()) - max_bytes
        for path in sorted(entries, key=lambda path: entries[path].st_atime):
            if excess <= 0:
                break
            path.unlink()
            excess -= entries[path].st_size


def remove_damaged(folder: Path) -> None:
    """Deletes the entries that a kill or a full disk cut short, which JAX would never replace."""
    with contextlib.suppress(OSError):
        mark = folder / _CHECKED
        since = mark.stat().st_mtime if mark.exists() else 0
        mark.touch()
        for path in folder.glob("*-cache"):
            if path.stat().st_mtime >= since and not _is_whole(path.read_bytes()):
                path.unlink()


def _is_whole(entry: bytes) -> bool:
    """JAX compresses with Zstandard wherever that is installed, as it is with jax-splat."""
    decoder = zstandard.ZstdDecompressor().decompressobj()
    try:
        decoder.decompress(entry)
    except zstandard.ZstdError:
        return False
    return decoder.eof
