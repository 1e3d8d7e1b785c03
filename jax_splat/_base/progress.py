"""The progress bar of a long job, on a terminal or in a notebook."""

import contextlib
import importlib
import sys
import time
from typing import IO, Any, cast

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_NOTEBOOK_SECONDS = 0.25


def progress_bar(*, hidden: bool = False) -> Progress:
    """Drawn on standard error if that is a terminal, so that logs stay plain, or in a notebook."""
    console = Console(file=cast(IO[str], _Unfailing(sys.stderr)))
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    if console.is_jupyter and not hidden:
        return _NotebookProgress(*columns, console=console, auto_refresh=False)
    return Progress(
        *columns,
        console=console,
        transient=True,
        disable=hidden or not console.is_interactive,
        # Lines meant for a pipe must not be moved to the terminal.
        redirect_stdout=Console().is_terminal,
    )


class _Unfailing:
    """A terminal that has hung up must not end the job."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()


class _NotebookProgress(Progress):
    """Redraws one output of the cell. rich's own way shows nothing without ipywidgets."""

    def start(self) -> None:
        display = importlib.import_module("IPython.display").display
        self._output, self._drawn_at = display(self.make_tasks_table([]), display_id=True), 0.0

    def stop(self) -> None:
        self._output.update(self.make_tasks_table(self.tasks))

    def update(self, *arguments: Any, **keywords: Any) -> None:
        super().update(*arguments, **keywords)
        self.refresh()

    def refresh(self) -> None:
        if time.monotonic() - self._drawn_at > _NOTEBOOK_SECONDS:
            self._drawn_at = time.monotonic()
            self._output.update(self.make_tasks_table(self.tasks))
