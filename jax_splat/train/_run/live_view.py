"""Shows a run in a viewer, holds it while the page asks for a pause, and says how it ended."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

from jax_splat import Gaussians
from jax_splat._base.text import explanation
from jax_splat.train._fit import Progress
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.plan import Plan
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.signals import Signals

_PAUSE_SECONDS = 0.1


@dataclasses.dataclass
class LiveView:
    """`scores` are set once the run has finished."""

    viewer: Any
    steps: int
    processes: Processes
    log: TrainingLog
    signals: Signals
    scores: str | None = None

    def update(self, progress: Progress) -> None:
        """Returns once the page is not paused, or a signal has come."""
        status = {"step": progress.step, "steps": self.steps, "loss": progress.loss}
        self.viewer.update(progress.state.scene, **status)
        if not self.viewer.paused:
            return
        self.processes.say(f"Paused at step {progress.step:,}: press Resume in the page to go on.")
        with self.log.paused():
            while self.viewer.paused and not self.signals.number:
                time.sleep(_PAUSE_SECONDS)
                self.viewer.update(progress.state.scene, **status)
        if not self.signals.number:
            self.processes.say("Resumed.")


@contextlib.contextmanager
def live_view(
    make_viewer: Callable[..., Any],
    scene: Gaussians,
    plan: Plan,
    processes: Processes,
    log: TrainingLog,
    signals: Signals,
) -> Iterator[LiveView]:
    with make_viewer(
        scene,
        capture=plan.capture,
        options=plan.recipe.render_options,
        background=plan.recipe.background,
        title=plan.folder.path.absolute().name,
    ) as viewer:
        processes.say(f"Showing the scene at {viewer.url}")
        view = LiveView(viewer, plan.recipe.steps, processes, log, signals)
        viewer.farewell = "The run was stopped before its end."
        try:
            yield view
        except Exception as error:
            viewer.farewell = f"The run has failed: {explanation(error)}"
            raise
        if view.scores is not None:
            viewer.farewell = f"The run has finished, with {view.scores}."
