"""`jax-splat train`: a scene from a capture's photos."""

import contextlib
import functools
import os
import shlex
import threading
from pathlib import Path
from typing import Annotated, Literal

import jax
import tyro

import jax_splat as js
from jax_splat._base.arguments import check_range
from jax_splat._base.text import printable
from jax_splat.cli._cluster import exiting_if_broken, join
from jax_splat.cli._flags import Color, Count, DepthKind, Factor, Footprint, Lens, Switch, either
from jax_splat.cli._signals import exiting_at_once

_HOST, _PORT = "127.0.0.1", 8080


def train(
    capture: Annotated[Path, tyro.conf.arg(metavar="CAPTURE")],
    /,
    *,
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="FOLDER")],
    preset: Annotated[
        Literal["quick", "standard", "best"] | None, tyro.conf.arg(metavar="{quick,standard,best}")
    ] = None,
    steps: Count = None,
    max_gaussians: Count = None,
    downscale: Factor = None,
    lens: Lens = None,
    frames: Count = None,
    seed: Count = None,
    init: Annotated[Path | None, tyro.conf.arg(metavar="SCENE")] = None,
    spz_ply_axes: Switch = False,
    resume: Switch = False,
    overwrite: Switch = False,
    deterministic: Switch = False,
    strategy: Annotated[
        Literal["long-axis", "mcmc", "clone-split"] | None,
        tyro.conf.arg(metavar="{long-axis,mcmc,clone-split}"),
    ] = None,
    views_per_step: Count = None,
    degree: Count = None,
    test_every: Count = None,
    background: Color = None,
    antialias: Switch = False,
    refine_poses: Switch = False,
    pose_error: Annotated[float | None, tyro.conf.arg(metavar="DEGREES")] = None,
    refine_exposure: Switch = False,
    refine_lens: Switch = False,
    refine_shutter: Switch = False,
    appearance: Switch = False,
    no_appearance: Switch = False,
    undistort: Switch = False,
    no_undistort: Switch = False,
    depth: DepthKind = None,
    depth_unit: Factor = None,
    surface: Switch = False,
    footprint: Footprint = None,
    checkpoint_every: Annotated[float, tyro.conf.arg(metavar="SECONDS")] = 60.0,
    view: Switch = False,
    host: Annotated[str, tyro.conf.arg(metavar="ADDRESS")] = _HOST,
    port: int = _PORT,
    devices: Count = None,
    distributed: Switch = False,
    coordinator: Annotated[str | None, tyro.conf.arg(metavar="HOST:PORT")] = None,
    processes: Count = None,
    process_id: Count = None,
) -> None:
    """Train a scene on a capture, a video or a folder of photos.

    Args:
        capture: A folder with a COLMAP model or a transforms.json. Or a video or a folder of
            photos, whose poses are found first.
        output: The folder for the scene, its scores and the checkpoints.
        preset: How long to train. standard unless given, which takes about 30 s on an H200.
        steps: By default the preset's, for this capture and device.
        max_gaussians: By default the preset's, or what fits in memory.
        downscale: Divides the photos' width and height. By default large ones are shrunk.
        lens: Of a video or photos with no poses. pinhole unless given.
        frames: The most to take from a video. By default from 60 to 1,000, by its length.
        seed: Of every random choice. 0 unless given.
        init: A scene file or a PLY point cloud to start from, in place of the capture's points.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
        resume: Goes on from the folder's last checkpoint, with that run's settings.
        overwrite: Replaces the run that the folder holds.
        deterministic: Gives the same scene, bit for bit, each time on the same devices.
        strategy: How the scene grows. long-axis unless given. With no --preset, the other two
            train by the plain recipe: 30,000 steps on a GPU, and 2,000 on a CPU.
        views_per_step: Photos in each step. By default one for each device.
        degree: Of the harmonics, from 0 to 3. 3 unless given.
        test_every: Holds out every so many photos, unless the capture has its own split. 8 unless
            given, and 0 trains on all.
        background: A name such as white, or a code such as '#203040'. Black unless given.
        antialias: Trains with antialiasing, and marks the scene so.
        refine_poses: Learns a correction to each training photo's pose.
        pose_error: About how far off the poses are, for --refine-poses. 0.5 unless given.
        refine_exposure: Learns a gain and a bias for each training photo.
        refine_lens: Learns the focal length, centre and distortion of each physical camera.
        refine_shutter: Learns how the camera moved while it read each photo, row by row.
        appearance: Learns each training photo's exposure, white balance and vignetting.
        no_appearance: Leaves that off for a video, where it is on by default.
        undistort: Resamples the photos to ideal lenses. By default only where that loses little.
        no_undistort: Trains on the photos as they are, through their true lenses.
        depth: Trains on the depth maps too. They hold depth in the units of the poses (metric), or
            depth (relative) or inverse depth (disparity) up to a scale and shift for each.
        depth_unit: What 1 in a depth map is in the units of the poses. By default as the files say.
        surface: Also trains for a thin, smooth surface, to take a mesh from.
        footprint: How Gaussians are drawn, with which the scene is marked. By default projected,
            or ray with --surface.
        checkpoint_every: The time from one checkpoint to the next.
        view: Shows the scene in the browser as it trains.
        host: The address that the viewer listens on. Whoever can reach it can see and pause.
        port: The viewer's. If it is busy, the next free one is taken.
        devices: Shares the scene among this many devices. By default all.
        distributed: Joins the other processes of a cluster job that JAX detects, such as Slurm's.
        coordinator: The address of process 0, to join processes by hand.
        processes: How many join the coordinator.
        process_id: Which of them this is, from 0.
    """
    check_range("port", port, 0, 65_535)
    if pose_error is not None and not (refine_poses or resume):
        raise ValueError("--pose-error is for --refine-poses: pass that too, or leave it out.")
    if view:
        js.viewer.check_installed()
        if distributed or (processes or 1) > 1:
            raise ValueError("--view needs the whole scene in one process: leave it out.")
    settings = js.train.Settings(
        preset=preset,
        steps=steps,
        max_gaussians=max_gaussians,
        downscale=downscale,
        seed=seed,
        init=init,
        spz_ply_axes=spz_ply_axes or None,
        strategy=strategy,
        views_per_step=views_per_step,
        degree=degree,
        test_every=test_every,
        background=background,
        deterministic=deterministic or None,
        antialias=antialias or None,
        refine_poses=refine_poses or None,
        pose_error=pose_error,
        refine_exposure=refine_exposure or None,
        appearance=either("appearance", appearance, no_appearance),
        undistort=either("undistort", undistort, no_undistort),
        refine_lens=refine_lens or None,
        refine_shutter=refine_shutter or None,
        depth=depth,
        depth_unit=depth_unit,
        surface=surface or None,
        footprint=footprint,
    )
    is_shared = join(distributed, coordinator, processes, process_id)
    has_stepped = threading.Event()
    try:
        with (
            exiting_at_once(lambda: is_shared or has_stepped.is_set()),
            exiting_if_broken() if is_shared else contextlib.nullcontext(),
        ):
            folder = js.train.run(
                capture,
                output,
                settings,
                resume=resume,
                overwrite=overwrite,
                checkpoint_every=checkpoint_every,
                devices=devices,
                viewer=functools.partial(js.viewer.Viewer, host=host, port=port) if view else None,
                report=lambda _: has_stepped.set(),
                lens=lens,
                frames=frames,
            )
    except (KeyboardInterrupt, SystemExit):
        if has_stepped.is_set() and jax.process_index() == 0:
            command = _resume_command(capture, output, devices)
            how = "add --resume in every process" if is_shared else command
            with contextlib.suppress(OSError):  # The terminal may have hung up.
                print(f"To go on: {printable(how)}", flush=True)
        raise
    if view:
        posed = output / "capture" if js.io.needs_poses(capture) else capture
        command = _view_command(posed, output, folder.settings().background, host, port)
        print(f"To see it: {printable(command)}", flush=True)


def _resume_command(capture: Path, output: Path, devices: int | None) -> str:
    words = ["jax-splat", "train", _word(capture), "-o", _word(output), "--resume"]
    return shlex.join(words + ([] if devices is None else ["--devices", str(devices)]))


def _view_command(capture: Path, output: Path, background: str | None, host: str, port: int) -> str:
    words = ["jax-splat", "view", _word(output / "scene.ply"), "--capture", _word(capture)]
    flags = {"background": (background, "#000000"), "host": (host, _HOST), "port": (port, _PORT)}
    for name, (value, default) in flags.items():
        if value != default:
            words += [f"--{name}", str(value)]
    return shlex.join(words)


def _word(path: Path) -> str:
    """So that it is not taken for a flag."""
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)
