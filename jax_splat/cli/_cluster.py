"""Joins the processes of a distributed run, as its flags say."""

import contextlib
import os
import re
from collections.abc import Iterator

import jax

from jax_splat._base.arguments import check_range
from jax_splat.cli._report import report


def join(detect: bool, coordinator: str | None, processes: int | None, index: int | None) -> bool:
    """Must come before anything starts a backend. Returns whether there are other processes."""
    by_hand = (coordinator, processes, index)
    if not detect and by_hand == (None, None, None):
        return jax.distributed.is_initialized() and jax.process_count() > 1
    if not detect and None in by_hand:
        raise ValueError(
            "--coordinator, --processes and --process-id go together: pass all three, or "
            "--distributed to let JAX detect the rest."
        )
    if coordinator is not None and not re.fullmatch(r"\S+:\d{1,5}", coordinator):
        raise ValueError(f"--coordinator is {coordinator!r}: pass HOST:PORT of process 0.")
    check_range("processes", processes, 1, 2**20)
    check_range("process_id", index, 0, (processes or 2**20) - 1)
    try:
        jax.distributed.initialize(coordinator, processes, index)
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"the processes cannot be joined ({error}): start them with Slurm or Open MPI, or "
            "pass --coordinator, --processes and --process-id."
        ) from error
    return jax.process_count() > 1


@contextlib.contextmanager
def exiting_if_broken() -> Iterator[None]:
    """An orderly end would wait minutes for a process that has died."""
    try:
        yield
    except RuntimeError as error:
        report("error", str(error))
        os._exit(1)
