"""`jax-splat train`: a scene from a capture's photos."""

import os
from pathlib import Path
from typing import Annotated, Literal

import tyro

import jax_splat as js
from jax_splat.cli._flags import Color, Count, Factor, Switch, check_range, color_code
from jax_splat.cli._team import Team


def train(
    capture: Annotated[Path, tyro.conf.arg(metavar="CAPTURE")],
    /,
    *,
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="FOLDER")],
    steps: Count = None,
    max_gaussians: Count = None,
    downscale: Factor = None,
    seed: Count = None,
    init: Annotated[Path | None, tyro.conf.arg(metavar="SCENE")] = None,
    resume: Switch = False,
    overwrite: Switch = False,
    deterministic: Switch = False,
    strategy: Annotated[
        Literal["mcmc", "clone-split"] | None, tyro.conf.arg(metavar="{mcmc,clone-split}")
    ] = None,
    views_per_step: Count = None,
    degree: Count = None,
    test_every: Count = None,
    background: Color = None,
    antialias: Switch = False,
    refine_poses: Switch = False,
    refine_exposure: Switch = False,
    checkpoint_every: Annotated[float, tyro.conf.arg(metavar="SECONDS")] = 60.0,
    view: Switch = False,
    host: Annotated[str, tyro.conf.arg(metavar="ADDRESS")] = "127.0.0.1",
    port: int = 8080,
    devices: Count = None,
    distributed: Switch = False,
    coordinator: Annotated[str | None, tyro.conf.arg(metavar="HOST:PORT")] = None,
    processes: Count = None,
    process_id: Count = None,
) -> None:
    """Train a scene on a capture's photos.

    Args:
        capture: A folder with a COLMAP model or a transforms.json.
        output: The folder for the scene, its scores and the checkpoints.
        steps: By default 30,000 on a GPU and 2,000 on a CPU.
        max_gaussians: By default 1,000,000 on a GPU, or what fits, and 20,000 on a CPU.
        downscale: Divides the photos' width and height. By default large ones are shrunk.
        seed: Of every random choice. 0 unless given.
        init: A scene file to start from, in place of the capture's points.
        resume: Goes on from the folder's last checkpoint, with that run's settings.
        overwrite: Replaces the run that the folder holds.
        deterministic: Gives the same scene, bit for bit, each time on the same devices.
        strategy: How the scene grows. mcmc unless given.
        views_per_step: Photos in each step. By default one for each device.
        degree: Of the harmonics, from 0 to 3. 3 unless given.
        test_every: Holds out every so many photos, unless the capture has its own split. 8 unless
            given, and 0 trains on all.
        background: A name such as white, or a code such as '#203040'. Black unless given.
        antialias: Trains with antialiasing, and marks the scene so.
        refine_poses: Learns a correction to each training photo's pose.
        refine_exposure: Learns a gain and a bias for each training photo.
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
    check_range("--checkpoint-every", checkpoint_every, 0, 10**9)
    check_range("--port", port, 0, 65_535)
    chosen = {
        "steps": steps,
        "max_gaussians": max_gaussians,
        "downscale": downscale,
        "seed": seed,
        "init": None if init is None else os.path.abspath(init),
        "strategy": strategy,
        "views_per_step": views_per_step,
        "degree": degree,
        "test_every": test_every,
        "background": None if background is None else color_code(background),
        "deterministic": deterministic or None,
        "antialias": antialias or None,
        "refine_poses": refine_poses or None,
        "refine_exposure": refine_exposure or None,
    }
    if view:
        js.viewer.check_installed()
        if distributed or (processes or 1) > 1:
            raise ValueError("--view needs the whole scene in one process: leave it out.")
    team = Team.joined(distributed, coordinator, processes, process_id)
    # Here, so that the other commands start without loading the trainer.
    from jax_splat.cli._plan import Request
    from jax_splat.cli._training import run

    given = {name: value for name, value in chosen.items() if value is not None}
    address = (host, port) if view else None
    run(
        Request(capture, output, given, resume, overwrite, checkpoint_every, devices, address), team
    )
