"""Notices a damaged checkpoint, and makes one line of a failure in orbax."""

import asyncio
import functools
import logging
import os
import re
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp

# In a traceback: its own code, the library that it writes files with, and its store.
_OF_ORBAX = re.compile(r"/orbax/|/etils/epath/|orbax-checkpoint-tmp|OCDBT")


def checksums(arrays: dict[str, jax.Array]) -> dict[str, int]:
    """Of the float32 arrays, since the store checks its index and not its numbers."""
    floats = {name: array for name, array in arrays.items() if array.dtype == jnp.float32}
    return {name: int(total) for name, total in jax.device_get(_sums_of_bits(floats)).items()}


@jax.jit
def _sums_of_bits(arrays: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Sums that wrap are the same on any mesh, and with any rows of zeros added."""
    return jax.tree.map(lambda array: array.view(jnp.uint32).sum(dtype=jnp.uint32), arrays)


def steps_in(folder: Path) -> list[int]:
    """In order. Orbax also counts one that it is writing, or has failed to write."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def unreadable(folder: Path, cause: Exception | str) -> ValueError:
    """For the folder's last checkpoint."""
    if isinstance(cause, Exception):
        cause = _system_error(cause) or "a file is missing, cut short or damaged"
    *earlier, last = steps_in(folder) or [""]
    then = f"go on from step {earlier[-1]:,}" if earlier else "start from the beginning"
    return ValueError(
        f"{folder / str(last)} cannot be read ({cause}): copy it again, or move it away to {then}."
    )


def unwritable(folder: Path, error: Exception) -> OSError:
    cause = _system_error(error) or textwrap.shorten(repr(error), 200)
    left = "there is no earlier one"
    if steps := steps_in(folder):
        left = f"the earlier checkpoint, of step {steps[-1]:,}, stands"
    return OSError(
        f"a checkpoint cannot be written in {folder} ({cause}), and {left}: make room there or "
        "mend the folder, and resume."
    )


def _system_error(error: BaseException | None) -> str | None:
    """What the system said, if that is what lies beneath an error from orbax."""
    while error is not None:
        if isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno)
        # The store raises ValueError, with the system's number in its text.
        if found := re.search(r"os_error_code='(\d+)'", str(error)):
            return os.strerror(int(found[1]))
        error = error.__cause__ or error.__context__
    return None


def hide_tracebacks() -> Callable[[], None]:
    """Orbax logs a failure on every thread that meets it, and raises it too. Gives the way back."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or "/orbax/" not in record.pathname

    _hide_late_results()
    logger = logging.getLogger("absl")
    logger.addFilter(is_wanted)
    return functools.partial(logger.removeFilter, is_wanted)


@functools.cache
def _hide_late_results() -> None:
    """After one array fails, orbax closes its event loop, and the others report to nobody.

    Python prints that from the store's threads, or when it collects the tasks, at any later time.
    """
    show, handing_over = sys.unraisablehook, asyncio.BaseEventLoop.call_soon_threadsafe.__code__

    def hook(failure: "sys.UnraisableHookArgs") -> None:
        trace = failure.exc_traceback
        if trace is None or trace.tb_frame.f_code is not handing_over:
            show(failure)

    sys.unraisablehook = hook
    text_of = logging.Formatter().format
    logging.getLogger("asyncio").addFilter(lambda record: not _OF_ORBAX.search(text_of(record)))
