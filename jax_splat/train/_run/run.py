"""`run`: all that `jax-splat train` does, in one call."""

import contextlib
import importlib
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jax_splat._base.arguments import argument, check_range
from jax_splat._base.text import explanation
from jax_splat.io import Capture, is_from_video
from jax_splat.train._fit import Progress
from jax_splat.train._model import Model
from jax_splat.train._run.folder import Folder
from jax_splat.train._run.job import Job
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.plan import Request, agreed_plan
from jax_splat.train._run.posing import with_poses
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.run_folder import RunFolder
from jax_splat.train._run.settings import Settings
from jax_splat.train._run.signals import Signals


def run(
    capture: str | os.PathLike[str] | Capture,
    output: str | os.PathLike[str],
    settings: Settings = Settings(),  # noqa: B008  It is frozen.
    *,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: float = 60.0,
    devices: int | None = None,
    viewer: Callable[..., Any] | None = None,
    report: Callable[[Progress], bool | None] | None = None,
    quiet: bool = False,
    model: Model | None = None,
    lens: str | None = None,
    frames: int | None = None,
) -> RunFolder:
    """Trains on a capture, and writes the scene, its scores and checkpoints into a folder.

    After `jax.distributed.initialize`, every process makes the same call.

    Args:
        capture: A path for `jax_splat.io.load_capture`, or a loaded capture, which keeps its size.
            For a video or a folder of photos, poses are found first, in `output`'s `capture`.
        resume: Goes on with the folder's run, if it has one.
        overwrite: Replaces the folder's run, unless it is resumed.
        checkpoint_every: In seconds.
        devices: How many share the scene. By default all.
        viewer: `jax_splat.viewer.Viewer`, or a `functools.partial` of it, to watch the run.
        report: As in `fit`. If it returns true, the run saves a checkpoint and returns unfinished.
        quiet: Prints nothing, and shows no progress bar.
        model: As in `fit`. The checkpoints hold it. To resume, pass one that is built alike.
        lens: As for `jax_splat.io.find_poses`, for an input with no poses.
        frames: Likewise.

    Raises:
        ValueError: The run is refused, and the folder is as it was, but for poses it has found.
        OSError: A checkpoint or a result cannot be written. The earlier ones stand.
        ImportError, ChildProcessError: As in `jax_splat.io.find_poses`.
        TrainingError: As in `fit`. The folder keeps the last good state.
        KeyboardInterrupt, SystemExit: On the main thread, once a checkpoint is saved after Ctrl-C,
            SIGTERM or SIGHUP.
        RuntimeError: One of several processes has failed.
    """
    _check_arguments(capture, settings, viewer, report)
    check_range("checkpoint_every", checkpoint_every, 0, 10**9)
    source = capture if isinstance(capture, Capture) else Path(os.path.expanduser(capture))
    request = Request(source, settings, resume, overwrite, devices)
    log = TrainingLog()
    with contextlib.ExitStack() as stack:
        _load_orbax_meanwhile(stack)
        processes = Processes(quiet=quiet)
        # One process of several must not leave the others waiting.
        signals = Signals(is_deferred=processes.size > 1, quiet=quiet)
        stack.enter_context(signals.listening())
        folder = stack.enter_context(Folder(Path(os.path.expanduser(output))))
        with log.paused(), processes.together():
            request = with_poses(request, folder, processes, {"lens": lens, "frames": frames})
        if model is not None and settings.appearance is None and _is_from_video(request.capture):
            # The caller's model takes the place of the one that a video would get.
            request = replace(request, settings=replace(settings, appearance=False))
        plan = agreed_plan(request, folder, processes)
        if not plan.is_new and folder.has_nothing_to_resume:
            processes.say(f"The run in {folder.path} has finished: see {folder.metrics}.")
            return RunFolder(folder.path)
        resources = stack.enter_context(contextlib.ExitStack())
        try:
            job = Job(plan, processes, signals, log, resources, checkpoint_every, report, model)
            job.run(viewer)
        except Exception as error:
            if not processes.is_out_of_step(error):
                raise
            resources.pop_all()  # Closing the checkpoints would wait minutes for a dead process.
            raise RuntimeError(
                f"this process or another has failed ({explanation(error)}): mend that, and start "
                f"every process again with {argument('resume', True)}."
            ) from error
    return RunFolder(folder.path)


def _is_from_video(capture: Path | Capture) -> bool:
    return isinstance(capture, Path) and is_from_video(capture)


def _check_arguments(capture: object, settings: object, viewer: object, report: object) -> None:
    if not isinstance(settings, Settings):
        raise TypeError(
            f"settings is a {type(settings).__name__}: pass a jax_splat.train.Settings. For a "
            "recipe of your own, subclass it and override its recipe method."
        )
    if isinstance(capture, Capture) and settings.downscale not in (None, 1):
        raise ValueError(
            "downscale cannot shrink a capture that is loaded: pass it to load_capture instead."
        )
    if isinstance(capture, Capture) and settings.depth_unit is not None:
        raise ValueError(
            "depth_unit cannot change a capture that is loaded: pass it to load_capture instead."
        )
    loaded = (
        [v for v in capture.views if not v.is_in_memory] if isinstance(capture, Capture) else []
    )
    if loaded and settings.undistort not in (None, all(view.is_undistorted for view in loaded)):
        raise ValueError(
            "undistort cannot change a capture that is loaded: pass it to load_capture instead."
        )
    for name, value, wanted in (
        ("viewer", viewer, "the class jax_splat.viewer.Viewer"),
        ("report", report, "a function of a Progress"),
    ):
        if value is not None and not callable(value):
            raise TypeError(f"{name} is {value!r}: pass {wanted}, or None.")


def _load_orbax_meanwhile(stack: contextlib.ExitStack) -> None:
    """It takes seconds, which can pass while the devices start and the step compiles."""
    loader = threading.Thread(target=importlib.import_module, args=("orbax.checkpoint",))
    loader.start()
    stack.callback(loader.join)
