"""The progress bar of a long command."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


def progress_bar() -> Progress:
    """Drawn on standard error, and only on a terminal, so that logs stay plain."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_interactive,
        # Lines meant for a pipe must not be moved to the terminal.
        redirect_stdout=Console().is_terminal,
    )
