"""Keeps compiled programs on disk with JAX's persistent cache, so that a second run is quick."""

import contextlib
import glob
import math
import os
import re
import sys
from pathlib import Path

import jax

MAX_BYTES = 256 * 2**20

_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)': ")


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
    if jax.config.values["jax_compilation_cache_dir"] is None:
        try:
            folder = default_folder()
            # Whoever can write an entry can run code as this user.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, RuntimeError):  # The second means that there is no home folder.
            return
        trim(folder, MAX_BYTES)
        jax.config.update("jax_compilation_cache_dir", str(folder))
    # A command's start is many short compilations.
    _set_default("jax_persistent_cache_min_compile_time_secs", 0.0)
    # XLA writes these by itself on a GPU, out of reach of `trim` and `recover`.
    _set_default("jax_persistent_cache_enable_xla_caches", "none")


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


def recover(warning: str) -> bool:
    """Deals with a warning if it is JAX's about the cache, and says whether that settles it."""
    failure, folder = _FAILURE.match(warning), current_folder()
    if failure is None or folder is None:
        return False
    action, program = failure.groups()
    if action == "writing":
        jax.config.update("jax_persistent_cache_min_compile_time_secs", math.inf)
    # A folder that the user chose may serve other programs: nothing in it is ours to delete.
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return False
    if action == "reading":
        # JAX never replaces an entry. It is about to compile this one, and stores it if it is gone.
        with contextlib.suppress(OSError):
            for path in Path(folder).glob(f"{glob.escape(program)}-*-cache"):
                path.unlink()
    return True
