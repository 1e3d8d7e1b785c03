"""`jax-splat eval`: how well a scene matches a capture's photos."""

import contextlib
import dataclasses
import json as json_module
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat._base.text import printable, summary
from jax_splat.cli._flags import (
    Color,
    Count,
    DepthKind,
    Factor,
    Footprint,
    Switch,
    drawing_options,
    either,
)
from jax_splat.cli._learned_lenses import with_lenses_of


def evaluate(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    capture: Annotated[Path, tyro.conf.arg(metavar="CAPTURE")],
    /,
    *,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="FOLDER")] = None,
    downscale: Factor = None,
    background: Color = None,
    test_every: Count = None,
    antialias: Switch = False,
    no_antialias: Switch = False,
    footprint: Footprint = None,
    undistort: Switch = False,
    no_undistort: Switch = False,
    align: Switch = False,
    no_align: Switch = False,
    depth: DepthKind = None,
    depth_unit: Factor = None,
    spz_ply_axes: Switch = False,
    json: Switch = False,
) -> None:
    """Score a scene against a capture's held-out photos.

    For the scene.ply in a run's folder, the defaults are that run's settings and lenses.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        capture: A folder with a COLMAP model or a transforms.json.
        output: A new or empty folder for metrics.json, and each render beside its photo.
        downscale: Divides the photos' width and height. 1 unless given.
        background: A name such as white, or a code such as '#203040'. Black unless given.
        test_every: Scores every so many photos, unless the capture has its own split. 8 unless
            given, and 0 scores all.
        antialias: Draws with antialiasing. By default as the file says.
        no_antialias: Draws without it.
        footprint: How Gaussians are drawn. By default as the file says.
        undistort: Resamples the photos to ideal lenses. By default only where that loses little.
        no_undistort: Scores the photos as they are, through their true lenses.
        align: First moves each camera to where it best sees its photo. By default only for a run
            that refined its poses.
        no_align: Leaves the cameras where the capture has them.
        depth: What the depth maps hold, as in train, for the depth error. metric unless given.
        depth_unit: What 1 in a depth map is in the units of the poses. By default as the files say.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
        json: Prints the scores as JSON, each photo's too.
    """
    flags = {"downscale": downscale, "background": background, "test_every": test_every}
    flags |= {"depth": depth, "depth_unit": depth_unit}
    flags["undistort"] = either("undistort", undistort, no_undistort)
    given = {name: value for name, value in flags.items() if value is not None}
    options = drawing_options(scene, antialias, no_antialias, footprint)
    given |= {"antialias": options.antialias, "footprint": options.footprint}
    settings = dataclasses.replace(_settings_beside(scene), **given)
    chosen = either("align", align, no_align)
    align = bool(settings.refine_poses) if chosen is None else chosen
    how = "auto" if settings.undistort is None else settings.undistort
    photos = js.io.load_capture(
        capture, downscale=settings.downscale or 1, undistort=how, depth_unit=settings.depth_unit
    )
    if depth and not any(view.has_depth for view in photos.views):
        raise ValueError(f"{capture} has no depth maps: leave --depth out.")
    photos = with_lenses_of(scene, photos)
    gaussians = js.io.load_in_frame(scene, photos, spz_ply_axes=spz_ply_axes)
    recipe = settings.recipe(photos)
    scores = js.train.compute_metrics(gaussians, photos, recipe, output=output, align=align)
    if json:
        print(json_module.dumps(scores, indent=1))
        return
    text = summary(scores, with_corrected=bool(settings.appearance))
    print(
        f"{text}, with --downscale {settings.downscale:g} "
        f"--background '{settings.background}' --test-every {settings.test_every}"
        + ("" if all(view.is_undistorted for view in photos.views) else " --no-undistort")
        + " --align" * align
        + f" --footprint {options.footprint}" * (options.footprint != "projected")
        + f" --depth {settings.depth or 'metric'}" * ("depth_error" in scores)
    )
    if output is not None:
        print(f"Wrote {printable(output)}")


def _settings_beside(scene: Path) -> "js.train.Settings":
    # There may be no run.json, or another program's.
    with contextlib.suppress(FileNotFoundError, ValueError):
        if scene.name == "scene.ply":
            return js.train.RunFolder(scene.parent).settings()
    return js.train.Settings(downscale=1, background="black", test_every=8)
