"""`jax-splat mesh`: a triangle mesh of a scene file."""

import warnings
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat._base.output import check_can_write
from jax_splat._base.text import printable
from jax_splat.cli._flags import Factor, Footprint, Switch, drawing_options
from jax_splat.cli._learned_lenses import load_with_lenses_of
from jax_splat.cli._offsets import capture_in_frame

Length = Annotated[float | None, tyro.conf.arg(metavar="LENGTH")]


def mesh(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    /,
    *,
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])],
    capture: Annotated[Path | None, tyro.conf.arg(metavar="CAPTURE")] = None,
    downscale: Factor = None,
    voxel_size: Length = None,
    max_depth: Length = None,
    min_piece: Annotated[float, tyro.conf.arg(metavar="SHARE")] = 0.01,
    antialias: Switch = False,
    no_antialias: Switch = False,
    footprint: Footprint = None,
    spz_ply_axes: Switch = False,
    overwrite: Switch = False,
) -> None:
    """Make a coloured triangle mesh of a scene.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        output: A .ply, .glb or .obj file.
        capture: Its cameras measure the depths. By default cameras from all around do.
        downscale: Divides the width and height of the capture's cameras.
        voxel_size: In the scene's units. By default a pixel's width, or more for a large scene.
        max_depth: A camera adds no surface beyond this. By default 5 times the median depth.
        min_piece: Removes pieces with less than this share of the largest one's triangles.
        antialias: Draws with antialiasing. By default as the file says.
        no_antialias: Draws without it.
        footprint: How each Gaussian is drawn. By default as the file says.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
        overwrite: Replaces the output file if it exists.
    """
    js.mesh.check_installed()
    if capture is None and downscale is not None:
        raise ValueError("--downscale goes with --capture: use --voxel-size instead.")
    js.mesh.output_format(output)  # Refuses a bad suffix before the scene is read.
    header = js.io.info(scene)
    if output.exists() and output.samefile(scene):
        raise ValueError(f"{output} is the scene itself, which would be lost: choose another name.")
    check_can_write(output, overwrite=overwrite)
    options = drawing_options(scene, antialias, no_antialias, footprint)
    photos = None
    if capture is not None:
        photos = capture_in_frame(load_with_lenses_of(scene, capture, downscale), header.offset)
    made = js.mesh.extract(
        js.io.load(scene, spz_ply_axes=spz_ply_axes),
        photos,
        voxel_size=voxel_size,
        max_depth=max_depth,
        min_piece=min_piece,
        options=options,
        progress=True,
    )
    js.mesh.save(output, made, up=header.up)
    if header.offset.any():
        warnings.warn(
            f"{output}: the mesh lies where the scene's means do. Add {header.offset.tolist()} "
            "for the original coordinates.",
            stacklevel=1,
        )
    print(
        f"Wrote {printable(output)}: {len(made.faces):,} triangles, from "
        f"--voxel-size {made.voxel_size:.3g} --max-depth {made.max_depth:.3g}"
    )
