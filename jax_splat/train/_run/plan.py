"""Settles what a run is to do, and refuses what it cannot, before it changes any file."""

import dataclasses
import json
import os
from pathlib import Path

import jax
from jax.sharding import Mesh

import jax_splat as js
from jax_splat._base.arguments import argument
from jax_splat._base.output import check_parent
from jax_splat.train._data.depths import check_depth_maps
from jax_splat.train._data.first_scene import first_scene
from jax_splat.train._data.split import split_views
from jax_splat.train._lenses import check_learnable
from jax_splat.train._memory import check_memory
from jax_splat.train._recipe import Recipe, required_extent
from jax_splat.train._run.defaults import capture_at, chosen_settings
from jax_splat.train._run.fingerprint import Fingerprint, with_rims
from jax_splat.train._run.folder import Folder
from jax_splat.train._run.migration import arrays_as_started, capture_as_started, extent_as_started
from jax_splat.train._run.processes import Processes
from jax_splat.train._run.record import Record
from jax_splat.train._run.settings import Settings, conflict, values


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `run` that decide which run it is."""

    capture: Path | js.io.Capture
    settings: Settings
    resume: bool
    overwrite: bool
    devices: int | None


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run that can start. It is new unless the folder already holds its record."""

    folder: Folder
    record: Record
    capture: js.io.Capture
    recipe: Recipe
    mesh: Mesh | None
    is_new: bool

    @property
    def seed(self) -> int:
        return values(self.record.settings)["seed"]

    def first_scene(self) -> js.Gaussians:
        if (init := self.record.settings.init) is None:
            return first_scene(self.capture, self.recipe, seed=self.seed)
        path = init if self.record.start is None else self.folder.path / self.record.start
        ply_axes = bool(self.record.settings.spz_ply_axes)
        if js.io.is_point_cloud(path):
            if not len((cloud := self.capture.with_points(path)).points):
                raise ValueError(f"{path} holds no points: pass another file.")
            # These points alone.
            recipe = dataclasses.replace(self.recipe, depth_maps=None, backdrop=0)
            return first_scene(cloud, recipe, seed=self.seed)
        scene = js.io.load_in_frame(path, self.capture, spz_ply_axes=ply_axes)
        if scene.count > self.recipe.max_gaussians:
            raise ValueError(
                f"{path} holds {scene.count:,} Gaussians: raise {argument('max_gaussians')} to "
                "that or more."
            )
        return scene

    def description(self) -> list[str]:
        training, held_out = split_views(self.capture, self.recipe.test_every)
        sizes = {(view.camera.width, view.camera.height) for view in training}
        width, height = max(sizes, key=lambda size: size[0] * size[1])
        count = 1 if self.mesh is None else self.mesh.size
        own = values(self.record.settings)
        names = "preset", "steps", "max_gaussians", "downscale", "views_per_step", "strategy"
        names += "antialias", "appearance", "refine_lens", "refine_shutter", "depth", "surface"
        names += ("footprint",) * (own["surface"] or own["footprint"] != "projected")
        shown = [argument(name, own[name]).removesuffix(".0") for name in names if own[name]]
        if not own["undistort"] and not all(view.is_in_memory for view in training):
            shown.append(argument("undistort", False))
        maps = f" and {sum(view.has_depth for view in training):,} depth maps"
        return [
            f"Training on {len(training):,} photos of {'up to ' * (len(sizes) > 1)}"
            f"{width}×{height}{maps * bool(self.recipe.depth_maps)}, with {len(held_out):,} held "
            f"out, on {f'{count} × ' * (count > 1)}{jax.devices()[0].device_kind}.",
            f"Using {' '.join(shown)}",
        ]


def agreed_plan(request: Request, folder: Folder, processes: Processes) -> Plan:
    """The plan that every process has come to. The first also makes the folder, and locks it."""
    with processes.together():
        if processes.is_first:
            folder.lock()
        plan = _plan_for(request, folder, processes.mesh(request.devices))
    seen = [plan.is_new, folder.has_checkpoint, folder.is_finished, request.devices]
    settings = values(plan.record.settings) | {"init": None}
    if len(set(processes.texts(json.dumps([seen, settings, plan.record.fingerprint.photos])))) > 1:
        raise ValueError(
            "the processes differ in their settings, capture or folder: give all the same "
            f"settings, {argument('max_gaussians')} among them, and a folder that they share."
        )
    with processes.together():
        if processes.is_first:
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.lock()
            check_parent(folder.record)
            if plan.is_new:  # Another run may have come and gone before the lock.
                folder.check_can_start(overwrite=request.overwrite)
    return plan


def _plan_for(request: Request, folder: Folder, mesh: Mesh | None) -> Plan:
    record = Record.read(folder.record) if request.resume else None
    plan = None if record is None else _continued(request, folder, record, mesh)
    if plan is None:
        folder.check_can_start(overwrite=request.overwrite)
        settings, capture = chosen_settings(request.capture, request.settings, mesh)
        path = os.path.abspath(request.capture) if isinstance(request.capture, Path) else ""
        # A subclass's recipe may lack the extent.
        recipe = settings.recipe(capture).for_capture(capture)
        extent = float(required_extent(recipe))
        check_depth_maps(capture, recipe)
        fingerprint = Fingerprint.of(capture, with_depths=bool(settings.depth))
        record = Record(settings, path, fingerprint, extent=extent)
        plan = Plan(folder, record, capture, recipe, mesh, is_new=True)
    if plan.recipe.refine_lens:
        check_learnable(split_views(plan.capture, plan.recipe.test_every)[0])
    check_memory(plan.capture, plan.recipe, mesh=mesh)
    return plan


def _continued(request: Request, folder: Folder, record: Record, mesh: Mesh | None) -> Plan | None:
    """None if the folder holds another run, which may be overwritten."""
    if started := conflict(record.settings, request.settings):
        problem = f"was started {started}: leave that setting out to resume it"
    else:
        own, undistort = record.settings, bool(record.settings.undistort)
        capture = capture_at(request.capture, own.downscale, undistort, own.depth_unit)
        if undistort:
            capture = arrays_as_started(capture)
        if record.extent is None:
            capture = capture_as_started(capture, record.fingerprint)
        fingerprint = Fingerprint.of(capture, with_depths=bool(own.depth))
        difference = record.fingerprint.difference(fingerprint, with_rims(capture))
        if difference is None:
            # The caller's class, which may have a recipe of its own.
            settings = dataclasses.replace(request.settings, **values(record.settings))
            extent = record.extent or extent_as_started(capture)
            recipe = dataclasses.replace(settings.recipe(capture), extent=extent)
            return Plan(folder, record, capture, recipe, mesh, is_new=False)
        where = f"{record.capture} as it then was, " if record.capture else ""
        problem = (
            f"was started on another capture, {where}which had {difference}: pass that one to "
            "resume it"
        )
    if request.overwrite:
        return None
    raise ValueError(f"the run in {folder.path} {problem}, or train in another folder.")
