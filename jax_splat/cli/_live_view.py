"""`train --view`: shows a run in the browser, and holds it while the page asks for a pause."""

import time

import jax_splat as js
from jax_splat.cli._journal import Journal
from jax_splat.cli._plan import Plan
from jax_splat.cli._run_folder import RunFolder
from jax_splat.cli._signals import Signals

_PAUSE_SECONDS = 0.1


def open_viewer(
    scene: js.Gaussians, plan: Plan, folder: RunFolder, host: str, port: int
) -> "js.viewer.Viewer":
    return js.viewer.Viewer(
        scene,
        capture=plan.capture,
        options=plan.recipe.render_options,
        background=plan.recipe.background,
        title=folder.path.absolute().name,
        host=host,
        port=port,
    )


def update_viewer(
    viewer: "js.viewer.Viewer",
    progress: js.train.Progress,
    steps: int,
    journal: Journal,
    signals: Signals,
) -> None:
    """Returns once the page is not paused, or a signal has come."""
    status = {"step": progress.step, "steps": steps, "loss": progress.loss}
    viewer.update(progress.state.scene, **status)
    with journal.paused():
        while viewer.paused and not signals.number:
            time.sleep(_PAUSE_SECONDS)
            viewer.update(progress.state.scene, **status)
