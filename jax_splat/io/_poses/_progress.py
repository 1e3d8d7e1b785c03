"""Shows how far a stage has come: as a bar, or in a log as plain lines."""

import contextlib
import time
from collections.abc import Callable, Iterator

from jax_splat._base.progress import progress_bar
from jax_splat._base.text import say

# Takes how many are done, and of how many.
Show = Callable[[int, int], None]

_LINE_SECONDS = 20


@contextlib.contextmanager
def stage_progress(title: str, *, quiet: bool) -> Iterator[Show]:
    start = last_line = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last_line
        bar.update(task, completed=done, total=total)
        if bar.disable and time.monotonic() > last_line + _LINE_SECONDS:
            last_line = time.monotonic()
            say(f"{title}: {done:,}/{total:,}", quiet=quiet)

    with progress_bar(hidden=quiet) as bar:
        task = bar.add_task(title, total=None)
        yield show
    say(f"{title} took {time.monotonic() - start:,.1f} s.", quiet=quiet)
