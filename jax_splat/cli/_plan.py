"""Settles what `train` is to do, and refuses what it cannot, before it changes any file."""

import dataclasses
import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh

import jax_splat as js
from jax_splat.cli._defaults import chosen_settings
from jax_splat.cli._fingerprint import Fingerprint
from jax_splat.cli._offsets import load_in_frame
from jax_splat.cli._output import check_parent
from jax_splat.cli._run_folder import Record, RunFolder
from jax_splat.cli._settings import Settings
from jax_splat.cli._team import Team


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of `train`.

    Attributes:
        given: The fields of `Settings` that the user chose.
        viewer: The host and port to show the scene on.
    """

    capture: Path
    output: Path
    given: Mapping[str, Any]
    resume: bool = False
    overwrite: bool = False
    checkpoint_every: float = 60.0
    devices: int | None = None
    viewer: tuple[str, int] | None = None

    def resume_command(self) -> str:
        capture, output = (
            f".{os.sep}{path}" if str(path).startswith("-") else str(path)
            for path in (self.capture, self.output)
        )
        words = ["jax-splat", "train", capture, "-o", output, "--resume"]
        words += [] if self.devices is None else ["--devices", str(self.devices)]
        return shlex.join(words)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run that can start. It is new unless the folder already holds its record."""

    record: Record
    capture: js.io.Capture
    recipe: js.train.Recipe
    mesh: Mesh | None
    is_new: bool

    def first_scene(self, folder: RunFolder) -> js.Gaussians:
        settings = self.record.settings
        if settings.init is None:
            return js.train.first_scene(self.capture, self.recipe, seed=settings.seed)
        path = settings.init if self.record.start is None else folder.path / self.record.start
        scene = load_in_frame(path, self.capture)
        if scene.count > settings.max_gaussians:
            raise ValueError(
                f"{path} holds {scene.count:,} Gaussians: raise --max-gaussians to that or more."
            )
        return scene

    def description(self) -> list[str]:
        settings = self.record.settings
        training, held_out = js.train.split_views(self.capture, settings.test_every)
        sizes = {(view.camera.width, view.camera.height) for view in training}
        width, height = max(sizes, key=lambda size: size[0] * size[1])
        count = 1 if self.mesh is None else self.mesh.size
        return [
            f"Training on {len(training):,} photos of {'up to ' * (len(sizes) > 1)}"
            f"{width}×{height}, with {len(held_out):,} held out, on "
            f"{f'{count} × ' * (count > 1)}{jax.devices()[0].device_kind}.",
            f"Using --steps {settings.steps} --max-gaussians {settings.max_gaussians} "
            f"--downscale {settings.downscale:g} --views-per-step {settings.views_per_step} "
            f"--strategy {settings.strategy}{' --antialias' * settings.antialias}",
        ]


def agreed_plan(request: Request, folder: RunFolder, team: Team) -> Plan:
    """The plan that every process has come to. The first also makes the folder, and locks it."""
    with team.together():
        if team.is_first:
            folder.lock()
        plan = _plan_for(request, folder, team.mesh(request.devices))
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


def _plan_for(request: Request, folder: RunFolder, mesh: Mesh | None) -> Plan:
    Settings(**request.given)  # Refuses a bad value before anything is read.
    record = folder.read() if request.resume else None
    plan = None if record is None else _continued(request, record, mesh)
    if plan is None:
        folder.check_can_start(overwrite=request.overwrite)
        settings, capture = chosen_settings(request.capture, request.given, mesh)
        record = Record(settings, os.path.abspath(request.capture), Fingerprint.of(capture))
        plan = Plan(record, capture, settings.recipe(capture), mesh, is_new=True)
    js.train.check_memory(plan.capture, plan.recipe, mesh=mesh)
    if plan.is_new and (folder.record.exists() or folder.scene.exists()):
        # Training would meet a damaged photo only after the old run is gone.
        for _ in plan.capture.decode():
            pass
    return plan


def _continued(request: Request, record: Record, mesh: Mesh | None) -> Plan | None:
    """None if the folder holds another run, which may be overwritten."""
    if conflict := record.settings.conflict(request.given):
        problem = f"was started {conflict}: leave that flag out to resume it"
    else:
        capture = js.io.load_capture(request.capture, downscale=record.settings.downscale)
        difference = record.fingerprint.difference(Fingerprint.of(capture))
        if difference is None:
            return Plan(record, capture, record.settings.recipe(capture), mesh, is_new=False)
        problem = (
            f"was started on another capture, {record.capture} as it then was, which had "
            f"{difference}: pass that one to resume it"
        )
    if request.overwrite:
        return None
    raise ValueError(f"the run in {request.output} {problem}, or train in another folder.")
