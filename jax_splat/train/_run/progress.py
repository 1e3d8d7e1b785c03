"""Shows how far a run has come: as a bar, or in a log as plain lines."""

import contextlib
import datetime
import math
import time
from collections.abc import Callable, Iterator

from jax_splat._base.progress import progress_bar
from jax_splat.train._run.processes import Processes

# With no bar, a line comes after this share of the steps or this long, whichever is first.
_LINE_SHARE = 0.1
_LINE_SECONDS = 60


@contextlib.contextmanager
def training_progress(
    first: int, steps: int, processes: Processes
) -> Iterator[Callable[[int, float, int, float], None]]:
    """Gives a function of the step, the loss, the count of Gaussians and the seconds so far."""
    start: tuple[int, float] | None = None
    last_share, last_time = -1, -math.inf

    def show(step: int, loss: float, count: int, seconds: float) -> None:
        nonlocal start, last_share, last_time
        status = f"loss {loss:.4f}  {count:,} Gaussians"
        bar.update(task, completed=step, description=status)
        start = start or (step, seconds)
        share, now = int(step / steps / _LINE_SHARE + 1e-9), time.monotonic()
        if bar.disable and (share > last_share or now > last_time + _LINE_SECONDS):
            last_share, last_time = share, now
            if start[0] < step < steps:
                left = (seconds - start[1]) * (steps - step) / (step - start[0])
                status += f"  {datetime.timedelta(seconds=round(left))} left"
            processes.say(f"step {step:,}/{steps:,}  {status}")

    with progress_bar(hidden=processes.is_quiet) as bar:
        task = bar.add_task("Compiling", total=steps, completed=first)
        yield show
