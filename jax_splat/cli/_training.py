"""Carries out `train`: from a request to a finished folder, or to a checkpoint."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable

import jax_splat as js
from jax_splat.cli._journal import Journal
from jax_splat.cli._live_view import open_viewer, update_viewer
from jax_splat.cli._plan import Plan, Request, agreed_plan
from jax_splat.cli._progress import training_progress
from jax_splat.cli._results import Results
from jax_splat.cli._run_folder import RunFolder
from jax_splat.cli._signals import Signals, Stopped
from jax_splat.cli._team import Team


def run(request: Request, team: Team) -> None:
    # One process of several must not leave the others waiting.
    journal, signals = Journal(), Signals(is_patient=team.size > 1)
    with signals.listening(), contextlib.ExitStack() as stack:
        _load_orbax_meanwhile(stack)
        folder = stack.enter_context(RunFolder(request.output))
        plan = agreed_plan(request, folder, team)
        if not plan.is_new and folder.is_finished:
            team.say(f"The run in {folder.path} has finished: see {folder.metrics}.")
            return
        with team.leaving_if_broken():
            _Run(request, plan, folder, team, signals, journal, stack).carry_out()


def _load_orbax_meanwhile(stack: contextlib.ExitStack) -> None:
    """It takes seconds, which can pass while the devices start and the step compiles."""
    loader = threading.Thread(target=importlib.import_module, args=("orbax.checkpoint",))
    loader.start()
    stack.callback(loader.join)


class _Run:
    def __init__(
        self,
        request: Request,
        plan: Plan,
        folder: RunFolder,
        team: Team,
        signals: Signals,
        journal: Journal,
        stack: contextlib.ExitStack,
    ) -> None:
        self._request, self._plan, self._folder, self._team = request, plan, folder, team
        self._signals, self._journal, self._stack = signals, journal, stack
        self._viewer: js.viewer.Viewer | None = None
        self._has_begun = False
        self._saved_at = 0.0

    @functools.cached_property
    def _checkpoints(self) -> js.train.Checkpoints:
        return self._stack.enter_context(js.train.Checkpoints(self._folder.checkpoints))

    def carry_out(self) -> None:
        plan, team = self._plan, self._team
        state = self._first_state()
        for line in plan.description():
            team.say(line)
        if first := int(state.step):
            team.say(f"Resuming after step {first:,}.")
        self._open_viewer(state.scene)
        progress = training_progress(first, plan.recipe.steps, hidden=not team.is_first)
        try:
            with progress as show, self._journal.stepping():
                report = functools.partial(self._report, show)
                state = js.train.fit(plan.capture, plan.recipe, start=state, report=report)
        except js.train.TrainingError as error:
            if self._has_begun:
                self._save(error.state)
                self._results().write_last_good(error.state)
            raise
        self._begin()
        self._save(state)
        self._results().write(state, after_each_photo=self._stop_if_signalled)

    def _results(self) -> Results:
        return Results(self._plan, self._folder, self._team, self._journal, self._checkpoints)

    def _first_state(self) -> js.train.State:
        plan = self._plan
        if not plan.is_new and self._folder.has_checkpoint:
            state, notes = self._checkpoints.restore(plan.recipe, mesh=plan.mesh)
            self._journal.take_up(notes)
            return state
        with self._team.together():
            scene = plan.first_scene(self._folder)
        photos = len(js.train.split_views(plan.capture, plan.recipe.test_every)[0])
        seed = plan.record.settings.seed
        return js.train.init(scene, plan.recipe, seed=seed, photos=photos, mesh=plan.mesh)

    def _open_viewer(self, scene: js.Gaussians) -> None:
        if self._request.viewer is None:
            return
        viewer = open_viewer(scene, self._plan, self._folder, *self._request.viewer)
        self._viewer = self._stack.enter_context(viewer)
        self._team.say(f"Showing the scene at {viewer.url}")

    def _begin(self) -> None:
        """Waits for the first step, which shows that the run can start, to replace an old one."""
        if self._has_begun:
            return
        if number := self._team.highest([self._signals.number])[0]:
            raise Stopped(number)
        self._signals.is_patient = self._has_begun = True
        self._saved_at = self._journal.seconds
        with self._team.together():
            if self._team.is_first:
                self._folder.remove_drafts()
                if self._plan.is_new and (copy := self._folder.start(self._plan.record).start):
                    self._team.say(f"Kept the starting scene as {self._folder.path / copy}.")

    def _report(self, show: Callable[..., None], progress: js.train.Progress) -> None:
        journal, steps = self._journal, self._plan.recipe.steps
        with journal.between_steps():
            self._begin()
            journal.add(progress.step, progress.loss, progress.count, steps)
            show(progress.step, progress.loss, progress.count, journal.stepping_seconds)
            if self._viewer is not None:
                update_viewer(self._viewer, progress, steps, journal, self._signals)
            is_due = journal.seconds - self._saved_at >= self._request.checkpoint_every
            number, is_due = self._team.highest([self._signals.number, is_due])
            if number or is_due:
                self._save(progress.state)
            self._stop_if(number, progress.step)

    def _save(self, state: js.train.State) -> None:
        self._checkpoints.save(state, self._journal.notes())
        self._saved_at = self._journal.seconds

    def _stop_if_signalled(self) -> None:
        self._stop_if(self._team.highest([self._signals.number])[0], self._plan.recipe.steps)

    def _stop_if(self, number: int, step: int) -> None:
        if not number:
            return
        self._checkpoints.wait()
        is_alone = self._team.size == 1
        how = self._request.resume_command() if is_alone else "add --resume in every process"
        self._team.say(f"Saved step {step:,}. To go on: {how}")
        raise Stopped(number)
