"""Finds poses for an input that has none, and keeps them in the run's folder."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax_splat as js
from jax_splat._base.arguments import argument
from jax_splat.train._run.folder import Folder
from jax_splat.train._run.plan import Request
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.record import Record


def with_poses(
    request: Request, folder: Folder, processes: Processes, options: dict[str, Any]
) -> Request:
    """The request, with a capture in place of a video or photos. `options` are `find_poses`'s."""
    source = request.capture
    if not (isinstance(source, Path) and js.io.needs_poses(source)):
        given = [name for name, value in options.items() if value is not None]
        if given and not (isinstance(source, Path) and not os.path.lexists(source)):
            raise ValueError(
                f"{argument(given[0])} is for a video or photos with no poses: leave it out."
            )
        return request
    if processes.size > 1:
        raise ValueError(
            f"{source} has no poses, and the other processes cannot wait for them: run "
            "`jax-splat poses` first, and train on its capture."
        )
    _check_can_train(request, folder, processes)
    if not request.resume:  # A new run does not inherit the lens of poses that it finds there.
        options = options | {"lens": options["lens"] or "pinhole"}
    capture = js.io.find_poses(
        source,
        folder.capture,
        **options,
        resume=True,
        overwrite=request.overwrite,
        quiet=processes.is_quiet,
    )
    return dataclasses.replace(request, capture=capture)


def _check_can_train(request: Request, folder: Folder, processes: Processes) -> None:
    """What would be refused after the slow work is refused before it."""
    folder.lock()
    processes.mesh(request.devices)
    record = Record.read(folder.record) if request.resume else None
    if record is None:
        folder.check_can_start(overwrite=request.overwrite)
        if (init := request.settings.init) is not None and not js.io.is_point_cloud(init):
            js.io.info(init)
    elif not (request.overwrite or folder.capture.is_dir()):
        raise ValueError(
            f"the run in {folder.path} was started on a capture that is not in that folder: pass "
            "that one to resume it, or train in another folder."
        )
