"""Carries out a plan: from its first state to a finished folder, or to a checkpoint."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from jax_splat._base.atomic import remove_drafts
from jax_splat.train._appearance import Appearance
from jax_splat.train._checkpoints import Checkpoints
from jax_splat.train._data.split import split_views
from jax_splat.train._fit import Progress, TrainingError, fit
from jax_splat.train._init import init
from jax_splat.train._lenses import lens_count
from jax_splat.train._model import Model
from jax_splat.train._run.live_view import LiveView, live_view
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.plan import Plan
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.progress import training_progress
from jax_splat.train._run.results import Results
from jax_splat.train._run.signals import Signals, interruption
from jax_splat.train._slots import channels_of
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
    model: Model | None
    _view: LiveView | None = None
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
            view = live_view(make_viewer, state.scene, plan, processes, self.log, self.signals)
            self._view = self.resources.enter_context(view)
        results = Results(plan, processes, self.log, is_restored=first == plan.recipe.steps)
        progress = training_progress(first, plan.recipe.steps, processes)
        try:
            with progress as show, self.log.stepping():
                report = functools.partial(self._between_steps, show)
                state = fit(plan.capture, plan.recipe, start=state, report=report)
        except TrainingError as error:
            if self._has_begun:
                with self._saving(error.state):
                    places = [plan.folder.checkpoints, *results.write_last_good(error.state)]
                processes.say(
                    f"Kept the last good state, after step {int(error.state.step):,}, in "
                    f"{' and '.join(map(str, places))}."
                )
            raise
        self._begin()
        if (step := int(state.step)) < plan.recipe.steps:
            self._save(state)
            self._wait_for_checkpoint(step)
            return
        with self._saving(state):
            scores = results.write(state, after_each_photo=self._stop_if_signalled)
        if self._view is not None:
            self._view.scores = scores

    @contextlib.contextmanager
    def _saving(self, state: State) -> Iterator[None]:
        """The block runs even if the checkpoint fails, since a scene needs far less room."""
        failure = None
        try:
            self._save(state)
        except OSError as error:
            failure = error
        try:
            yield
        except OSError as error:
            failure = failure or error
        self._checkpoints.wait()
        if failure is not None:
            raise failure

    def _first_state(self) -> State:
        plan, model = self.plan, self.model
        views = split_views(plan.capture, plan.recipe.test_every)[0]
        if plan.record.settings.appearance:
            if model is not None:
                raise ValueError(
                    "the run has both appearance and a model: leave appearance out, and let the "
                    "model hold a jax_splat.train.Appearance and call its after_render."
                )
            model = Appearance(len(views))
        if not plan.is_new and plan.folder.has_checkpoint:
            state, notes = self._checkpoints.restore(plan.recipe, mesh=plan.mesh, model=model)
            self.log.restore(notes)
            return state
        with self.processes.together():
            scene = plan.first_scene()
        if (channels := channels_of(scene)) != 3:
            raise ValueError(
                f"the photos have {channels} channel(s), and a scene file holds RGB: use "
                "jax_splat.train.fit."
            )
        counts = {"photos": len(views), "lenses": lens_count(views)}
        return init(scene, plan.recipe, seed=plan.seed, mesh=plan.mesh, model=model, **counts)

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
                remove_drafts(folder.path)
                remove_drafts(folder.renders)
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
            if self._view is not None:
                self._view.update(progress)
            is_due = log.seconds - self._saved_at >= self.checkpoint_every
            wishes = [self.signals.number, is_due, wants_stop]
            number, is_due, wants_stop = self.processes.highest(wishes)
            # The last step's checkpoint is written along with the results.
            if number or (is_due and progress.step < steps):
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
