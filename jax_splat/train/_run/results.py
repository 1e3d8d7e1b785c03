"""Writes what a run ends with: its scene, cameras, plot, pictures and scores."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

import jax_splat as js
from jax_splat._base.output import write_json
from jax_splat._base.text import summary
from jax_splat._geometry.framing import nearest_axis, upright
from jax_splat.train._checkpoints import Checkpoints
from jax_splat.train._data.split import split_views
from jax_splat.train._drawing import refined_cameras
from jax_splat.train._run.log import TrainingLog
from jax_splat.train._run.loss_plot import write_loss_plot
from jax_splat.train._run.metrics import scores_of
from jax_splat.train._run.plan import Plan
from jax_splat.train._run.processes import Processes
from jax_splat.train._state import State


@dataclasses.dataclass(frozen=True)
class Results:
    """Every process calls these methods, while `checkpoints` is saving the same state."""

    plan: Plan
    processes: Processes
    log: TrainingLog
    checkpoints: Checkpoints

    def write(self, state: State, *, after_each_photo: Callable[[], None]) -> None:
        """The checkpoint, the scene and the pictures are written while the photos are scored."""
        plan, folder, processes, log = self.plan, self.plan.folder, self.processes, self.log
        scene = state.compact_scene()
        if not scene.count:
            raise ValueError(f"the run in {folder.path} ended with no Gaussian left: start afresh.")
        with ThreadPoolExecutor() as pool:
            files = []
            if processes.is_first:
                twists = jax.device_get(state.parameters.twists)
                files.append(pool.submit(_write_scene, folder.scene, scene, plan))
                files.append(pool.submit(_write_cameras, folder.cameras, twists, plan))
                files.append(pool.submit(write_loss_plot, folder.plot, log.history))
            # The slots draw the same picture as `scene`, with shapes that the cache has seen.
            scores, pictures = scores_of(
                state.scene,
                plan.capture,
                plan.recipe,
                folder.renders if processes.is_first else None,
                mesh=plan.mesh,
                hidden=processes.is_quiet,
                after_each=after_each_photo,
            )
        self.checkpoints.wait()
        with processes.together():
            for file in files + pictures:
                file.result()
            if processes.is_first:
                counts = {"steps": plan.recipe.steps, "gaussians": scene.count}
                times = {"seconds": log.seconds, "stepping_seconds": log.stepping_seconds}
                head = {key: scores[key] for key in ("psnr", "ssim")} | times | counts
                write_json(folder.metrics, head | scores | {"history": log.history})
        processes.say(f"{summary(scores)}, after {log.seconds:,.1f} s.")
        processes.say(f"Wrote {folder.scene} with {scene.count:,} Gaussians, and {folder.renders}.")

    def write_last_good(self, state: State) -> None:
        """For a run that failed. It gets no scores, which would mark it as finished."""
        scene, folder = state.compact_scene(), self.plan.folder
        if self.processes.is_first:
            write_loss_plot(folder.plot, self.log.history)
            if scene.count:
                _write_scene(folder.scene, scene, self.plan)
        self.checkpoints.wait()
        places = f"{folder.checkpoints}{f' and {folder.scene}' * bool(scene.count)}"
        self.processes.say(
            f"Kept the last good state, after step {int(state.step):,}, in {places}."
        )


def _write_scene(path: Path, scene: js.Gaussians, plan: Plan) -> None:
    up = nearest_axis(upright([view.camera for view in plan.capture.views]))
    antialias = plan.recipe.options.antialias
    js.io.save(path, scene, antialias=antialias, offset=plan.capture.offset, up=up)


def _write_cameras(path: Path, twists: Float[np.ndarray, "P 6"] | None, plan: Plan) -> None:
    """As Inria's trainer writes them, in the scene's frame: `rotation` is world from camera."""
    views = plan.capture.views
    training, held_out = split_views(plan.capture, plan.recipe.test_every)
    splits = dict.fromkeys(training, "train") | dict.fromkeys(held_out, "test")
    cameras = dict(zip(views, jax.device_get([view.camera for view in views]), strict=True))
    poses = {view: camera.camera_from_world for view, camera in cameras.items()}
    if twists is not None:
        # Only the poses matter here, so photos of any size can share a batch.
        lens = np.ones((len(training), 2), np.float32)
        batch = js.Camera(np.stack([poses[view] for view in training]), lens, lens, 1, 1)
        moved = jax.jit(refined_cameras, static_argnums=2)(batch, twists, plan.recipe)
        poses |= zip(training, np.asarray(moved.camera_from_world), strict=True)

    entries = []
    for number, (view, camera) in enumerate(cameras.items()):
        world_from_camera = np.linalg.inv(np.asarray(poses[view], np.float64))
        intrinsics = camera.focal.tolist() + camera.center.tolist()
        entries.append(
            {
                "id": number,
                "img_name": view.name,
                "width": camera.width,
                "height": camera.height,
                "position": world_from_camera[:3, 3].tolist(),
                "rotation": world_from_camera[:3, :3].tolist(),
                **dict(zip(("fx", "fy", "cx", "cy"), intrinsics, strict=True)),
                "model": camera.model,
                "split": splits.get(view, "unused"),
            }
        )
    write_json(path, entries)
