"""Carries out a plan: from its first state to a finished folder, or to a checkpoint."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from jax_splat.train._checkpoints import Checkpoints
from jax_splat.train._data.split import split_views
from jax_splat.train._fit import Progress, TrainingError, fit
from jax_splat.train._init import init
from jax_splat.train._run.live_view import open_viewer, update_viewer
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.plan import Plan
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.progress import training_progress
from jax_splat.train._run.results import Results
from jax_splat.train._run.signals import Signals, interruption
from jax_splat.train._state import State


@dataclasses.dataclass
class Job:
    """`resources` closes the checkpoints and the viewer."""

    plan: Plan
    processes: Processes
    signals: Signals
    log: TrainingLog
    resources: contextlib.ExitStack
    checkpoint_every: float
    report: Callable[[Progress], bool | None] | None
    _viewer: Any = None
    _has_begun: bool = False
    _saved_at: float = 0.0

    @functools.cached_property
    def _checkpoints(self) -> Checkpoints:
        return self.resources.enter_context(Checkpoints(self.plan.folder.checkpoints))

    def run(self, make_viewer: Callable[..., Any] | None) -> None:
        plan, processes = self.plan, self.processes
        state = self._first_state()
        for line in plan.description():
            processes.say(line)
        if first := int(state.step):
            processes.say(f"Resuming after step {first:,}.")
        if make_viewer is not None:
            self._viewer = self.resources.enter_context(open_viewer(make_viewer, state.scene, plan))
            processes.say(f"Showing the scene at {self._viewer.url}")
        progress = training_progress(first, plan.recipe.steps, hidden=processes.is_quiet)
        try:
            with progress as show, self.log.stepping():
                report = functools.partial(self._between_steps, show)
                state = fit(plan.capture, plan.recipe, start=state, report=report)
        except TrainingError as error:
            if self._has_begun:
                self._save(error.state)
                self._results().write_last_good(error.state)
            raise
        self._begin()
        self._save(state)
        if (step := int(state.step)) < plan.recipe.steps:
            self._wait_for_checkpoint(step)
            return
        self._results().write(state, after_each_photo=self._stop_if_signalled)

    def _results(self) -> Results:
        return Results(self.plan, self.processes, self.log, self._checkpoints)

    def _first_state(self) -> State:
        plan = self.plan
        if not plan.is_new and plan.folder.has_checkpoint:
            state, notes = self._checkpoints.restore(plan.recipe, mesh=plan.mesh)
            self.log.restore(notes)
            return state
        with self.processes.together():
            scene = plan.first_scene()
        photos = len(split_views(plan.capture, plan.recipe.test_every)[0])
        return init(scene, plan.recipe, seed=plan.seed, photos=photos, mesh=plan.mesh)

    def _begin(self) -> None:
        """Waits for the first step, which shows that the run can start, to replace an old one."""
        if self._has_begun:
            return
        if number := self.processes.highest([self.signals.number])[0]:
            raise interruption(number)
        self.signals.is_deferred = self._has_begun = True
        self._saved_at, folder = self.log.seconds, self.plan.folder
        with self.processes.together():
            if self.processes.is_first:
                folder.remove_drafts()
                if self.plan.is_new and (copy := folder.start(self.plan.record).start):
                    self.processes.say(f"Kept the starting scene as {folder.path / copy}.")

    def _between_steps(self, show: Callable[..., None], progress: Progress) -> bool:
        """Whether the caller's `report` asks to stop."""
        log, steps = self.log, self.plan.recipe.steps
        with log.between_steps():
            self._begin()
            log.add(progress.step, progress.loss, progress.count, steps)
            wants_stop = self.report is not None and bool(self.report(progress))
            show(progress.step, progress.loss, progress.count, log.stepping_seconds)
            if self._viewer is not None:
                update_viewer(self._viewer, progress, steps, log, self.signals)
            is_due = log.seconds - self._saved_at >= self.checkpoint_every
            wishes = [self.signals.number, is_due, wants_stop]
            number, is_due, wants_stop = self.processes.highest(wishes)
            if number or is_due:
                self._save(progress.state)
            self._stop_if(number, progress.step)
        return bool(wants_stop)

    def _save(self, state: State) -> None:
        self._checkpoints.save(state, self.log.notes())
        self._saved_at = self.log.seconds

    def _stop_if_signalled(self) -> None:
        self._stop_if(self.processes.highest([self.signals.number])[0], self.plan.recipe.steps)

    def _stop_if(self, number: int, step: int) -> None:
        if number:
            self._wait_for_checkpoint(step)
            raise interruption(number)

    def _wait_for_checkpoint(self, step: int) -> None:
        self._checkpoints.wait()
        self.processes.say(f"Saved step {step:,}.")
