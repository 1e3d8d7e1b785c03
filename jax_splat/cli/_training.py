"""Carries out `train`: from a request to a finished folder, or to a checkpoint."""

import contextlib
import functools
import importlib
import json
import os
import shlex
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

import jax_splat as js
from jax_splat.cli._journal import Journal
from jax_splat.cli._loss_plot import write_loss_plot
from jax_splat.cli._output import check_parent, write_json
from jax_splat.cli._plan import Plan, Request, plan_for
from jax_splat.cli._progress import training_progress
from jax_splat.cli._results import write_cameras, write_scene
from jax_splat.cli._run_folder import RunFolder
from jax_splat.cli._scores import scores_of, summary
from jax_splat.cli._signals import Signals, Stopped
from jax_splat.cli._team import Team

_PAUSE_SECONDS = 0.1


def run(request: Request, team: Team) -> None:
    # One process of several must not leave the others waiting.
    journal, signals = Journal(), Signals(is_patient=team.size > 1)
    with signals.listening(), contextlib.ExitStack() as stack:
        _load_orbax_meanwhile(stack)
        folder = stack.enter_context(RunFolder(request.output))
        plan = _agreed_plan(request, folder, team)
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


def _agreed_plan(request: Request, folder: RunFolder, team: Team) -> Plan:
    with team.together():
        if team.is_first:
            folder.lock()
        plan = plan_for(request, folder, team.mesh(request.devices))
    seen = [plan.is_new, folder.has_checkpoint, folder.is_finished, request.devices]
    settings = [value for name, value in vars(plan.record.settings).items() if name != "init"]
    if len(set(team.texts(json.dumps([seen, settings, plan.record.fingerprint.photos])))) > 1:
        raise ValueError(
            "the processes differ in their settings, capture or folder: give all the same flags, "
            "--max-gaussians among them, and an output folder that they share."
        )
    with team.together():
        if team.is_first:
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.lock()
            check_parent(folder.record)
            if plan.is_new:  # Another run may have come and gone before the lock.
                folder.check_can_start(overwrite=request.overwrite)
    return plan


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
                self._keep_last_good(error.state)
            raise
        self._finish(state)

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
        (host, port), recipe = self._request.viewer, self._plan.recipe
        viewer = js.viewer.Viewer(
            scene,
            capture=self._plan.capture,
            options=recipe.render_options,
            background=recipe.background,
            title=self._folder.path.absolute().name,
            host=host,
            port=port,
        )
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
            self._update_viewer(progress)
            is_due = journal.seconds - self._saved_at >= self._request.checkpoint_every
            number, is_due = self._team.highest([self._signals.number, is_due])
            if number or is_due:
                self._save(progress.state)
            self._stop_if(number, progress.step)

    def _update_viewer(self, progress: js.train.Progress) -> None:
        if (viewer := self._viewer) is None:
            return
        status = {"step": progress.step, "steps": self._plan.recipe.steps, "loss": progress.loss}
        viewer.update(progress.state.scene, **status)
        with self._journal.paused():
            while viewer.paused and not self._signals.number:
                time.sleep(_PAUSE_SECONDS)
                viewer.update(progress.state.scene, **status)

    def _save(self, state: js.train.State) -> None:
        self._checkpoints.save(state, self._journal.notes())
        self._saved_at = self._journal.seconds

    def _stop_if(self, number: int, step: int) -> None:
        if not number:
            return
        self._checkpoints.wait()
        request = self._request
        capture, output = (
            f".{os.sep}{path}" if str(path).startswith("-") else str(path)
            for path in (request.capture, request.output)
        )
        words = ["jax-splat", "train", capture, "-o", output, "--resume"]
        words += [] if request.devices is None else ["--devices", str(request.devices)]
        how = shlex.join(words) if self._team.size == 1 else "add --resume in every process"
        self._team.say(f"Saved step {step:,}. To go on: {how}")
        raise Stopped(number)

    def _keep_last_good(self, state: js.train.State) -> None:
        self._save(state)
        scene, folder = state.compact_scene(), self._folder
        if self._team.is_first:
            write_loss_plot(folder.plot, self._journal.history)
            if scene.count:
                write_scene(folder.scene, scene, self._plan)
        self._checkpoints.wait()
        places = f"{folder.checkpoints}{f' and {folder.scene}' * bool(scene.count)}"
        self._team.say(f"Kept the last good state, after step {int(state.step):,}, in {places}.")

    def _finish(self, state: js.train.State) -> None:
        """The checkpoint, the scene and the pictures are written while the photos are scored."""
        plan, folder, team, journal = self._plan, self._folder, self._team, self._journal
        self._begin()
        self._save(state)
        scene, steps = state.compact_scene(), plan.recipe.steps
        if not scene.count:
            raise ValueError(f"the run in {folder.path} ended with no Gaussian left: start afresh.")
        with ThreadPoolExecutor() as pool:
            files = []
            if team.is_first:
                twists = jax.device_get(state.parameters.twists)
                files.append(pool.submit(write_scene, folder.scene, scene, plan))
                files.append(pool.submit(write_cameras, folder.cameras, twists, plan))
                files.append(pool.submit(write_loss_plot, folder.plot, journal.history))
            # The slots draw the same picture as `scene`, with shapes that the cache has seen.
            scores, pictures = scores_of(
                state.scene,
                plan.capture,
                plan.recipe,
                folder.renders if team.is_first else None,
                mesh=plan.mesh,
                hidden=not team.is_first,
                after_each=lambda: self._stop_if(team.highest([self._signals.number])[0], steps),
            )
        self._checkpoints.wait()
        with team.together():
            for file in files + pictures:
                file.result()
            if team.is_first:
                counts = {"steps": steps, "gaussians": scene.count}
                times = {"seconds": journal.seconds, "stepping_seconds": journal.stepping_seconds}
                head = {key: scores[key] for key in ("psnr", "ssim")} | times | counts
                write_json(folder.metrics, head | scores | {"history": journal.history})
        team.say(f"{summary(scores)}, after {journal.seconds:,.1f} s.")
        team.say(f"Wrote {folder.scene} with {scene.count:,} Gaussians, and {folder.renders}.")
