"""Shows a run in a viewer, and holds it while the page asks for a pause."""

import time
from collections.abc import Callable
from typing import Any

from jax_splat import Gaussians
from jax_splat.train._fit import Progress
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.plan import Plan
from jax_splat.train._run.signals import Signals

_PAUSE_SECONDS = 0.1


def open_viewer(make_viewer: Callable[..., Any], scene: Gaussians, plan: Plan) -> Any:
    return make_viewer(
        scene,
        capture=plan.capture,
        options=plan.recipe.render_options,
        background=plan.recipe.background,
        title=plan.folder.path.absolute().name,
    )


def update_viewer(
    viewer: Any, progress: Progress, steps: int, log: TrainingLog, signals: Signals
) -> None:
    """Returns once the page is not paused, or a signal has come."""
    status = {"step": progress.step, "steps": steps, "loss": progress.loss}
    viewer.update(progress.state.scene, **status)
    with log.paused():
        while viewer.paused and not signals.number:
            time.sleep(_PAUSE_SECONDS)
            viewer.update(progress.state.scene, **status)
