"""Writes what a run ends with: its scene, cameras, plot, pictures and scores."""

import dataclasses
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax

import jax_splat as js
from jax_splat._base.output import write_json
from jax_splat._base.text import summary
from jax_splat._geometry.framing import nearest_axis, upright
from jax_splat.train._lenses import refined_lenses
from jax_splat.train._run.cameras import write_cameras
from jax_splat.train._run.folder import digests, set_aside
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.loss_plot import write_loss_plot
from jax_splat.train._run.metrics import MEASURES, scores_of
from jax_splat.train._run.plan import Plan
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.record import Record
from jax_splat.train._state import State


@dataclasses.dataclass(frozen=True)
class Results:
    """Every process calls these methods.

    Attributes:
        is_restored: The state is a checkpoint's, so results in the folder are already its own.
    """

    plan: Plan
    processes: Processes
    log: TrainingLog
    is_restored: bool

    def write(self, state: State, *, after_each_photo: Callable[[], None]) -> str:
        """The scene and the pictures are written while the photos are scored. Gives the scores."""
        plan, folder, processes, log = self.plan, self.plan.folder, self.processes, self.log
        scene = state.compact_scene()
        if not scene.count:
            raise ValueError(f"the run in {folder.path} ended with no Gaussian left: start afresh.")
        with processes.together():
            due = self._make_way(folder.metrics, folder.scene, folder.cameras, folder.plot)
        capture = refined_lenses(plan.capture, state.parameters, plan.recipe)
        with ThreadPoolExecutor() as pool:
            twists = jax.device_get(state.parameters.twists)
            writers = {
                folder.scene: lambda path: _write_scene(path, scene, plan),
                folder.cameras: lambda path: write_cameras(path, capture, twists, plan.recipe),
                folder.plot: lambda path: write_loss_plot(path, log.history),
            }
            files = [pool.submit(write, path) for path, write in writers.items() if path in due]
            # The slots draw the same picture as `scene`, with shapes that the cache has seen.
            scores, pictures = scores_of(
                state.scene,
                capture,
                plan.recipe,
                folder.renders if processes.is_first else None,
                mesh=plan.mesh,
                model=state.parameters.model,
                align=bool(plan.recipe.refine_poses),
                hidden=processes.is_quiet,
                after_each=after_each_photo,
            )
        with processes.together():
            for file in files + pictures:
                file.result()
            self._note_stale({})
            if folder.metrics in due:
                counts = {"steps": plan.recipe.steps, "gaussians": scene.count}
                times = {"seconds": log.seconds, "stepping_seconds": log.stepping_seconds}
                head = {key: scores[key] for key in MEASURES} | times | counts
                write_json(folder.metrics, head | scores | {"history": log.history})
        text = summary(scores, with_corrected=state.parameters.model is not None)
        processes.say(f"{text}, after {log.seconds:,.1f} s.")
        if folder.scene in due:
            count = f"{scene.count:,} Gaussians"
            processes.say(f"Wrote {folder.scene} with {count}, and {folder.renders}.")
        else:
            processes.say(f"Wrote what {folder.path} lacked, and left {folder.scene} as it is.")
        return text

    def write_last_good(self, state: State) -> list[Path]:
        """For a run that failed. It gets no scores, which would mark it as finished."""
        scene, folder = state.compact_scene(), self.plan.folder
        scenes = [folder.scene] if scene.count else []
        if self._make_way(folder.plot, *scenes):
            write_loss_plot(folder.plot, self.log.history)
            for path in scenes:
                _write_scene(path, scene, self.plan)
            self._note_stale(self._record().stale | digests(folder.plot, *scenes))
        return scenes

    def _make_way(self, *paths: Path) -> list[Path]:
        """Those that this process is to write. No file is lost unless the record knows it."""
        if not self.processes.is_first:
            return []
        stale = self._record().stale
        if self.is_restored:
            paths = tuple(path for path in paths if path.name in stale or not path.exists())
        else:
            self.plan.folder.remove_renders()
        for path in filter(os.path.lexists, paths):
            if not stale.get(path.name) or stale[path.name] != digests(path)[path.name]:
                self.processes.say(f"Kept the {path.name} that was there as {set_aside(path)}.")
        return list(paths)

    def _record(self) -> Record:
        return Record.read(self.plan.folder.record) or self.plan.record

    def _note_stale(self, stale: dict[str, str]) -> None:
        if self.processes.is_first and (record := self._record()).stale != stale:
            dataclasses.replace(record, stale=stale).write(self.plan.folder.record)


def _write_scene(path: Path, scene: js.Gaussians, plan: Plan) -> None:
    views = [view for view in plan.capture.views if view not in plan.capture.outliers]
    up = nearest_axis(upright([view.camera for view in views]))
    marks = {name: getattr(plan.recipe.options, name) for name in ("antialias", "footprint")}
    js.io.save(path, scene, offset=plan.capture.offset, up=up, **marks)
