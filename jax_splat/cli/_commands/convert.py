"""`jax-splat convert`: a scene from one format to another."""

import textwrap
import warnings
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat._base.output import check_can_write
from jax_splat._base.text import printable
from jax_splat.cli._flags import Switch, antialiasing


def convert(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    output: Annotated[Path, tyro.conf.arg(metavar="OUTPUT")],
    /,
    *,
    antialias: Switch = False,
    no_antialias: Switch = False,
    spz_ply_axes: Switch = False,
    overwrite: Switch = False,
) -> None:
    """Save a scene in another format.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        output: The file to write: .ply, .compressed.ply, .splat, .spz, .sog or .glb.
        antialias: Marks the scene as trained with antialiasing. By default the mark is kept.
        no_antialias: Takes that mark off.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
        overwrite: Replaces the output file if it exists.
    """
    js.io.output_format(output)  # Refuses a bad suffix before the scene is read.
    check_can_write(output, overwrite=overwrite)
    header = js.io.info(scene)
    antialias = antialiasing(scene, antialias, no_antialias)
    gaussians = js.io.load(scene, spz_ply_axes=spz_ply_axes)
    js.io.save(
        output,
        gaussians,
        antialias=antialias,
        offset=header.offset,
        up=header.up,
        spz_ply_axes=spz_ply_axes,
    )
    if header.unread:
        names = textwrap.shorten(", ".join(header.unread), 400, placeholder=" and more")
        warnings.warn(
            f"{output}: only the Gaussians are converted, so it lacks {names}.", stacklevel=1
        )
    count = js.io.info(output).count
    print(f"Wrote {printable(output)}: {count:,} Gaussians, {output.stat().st_size:,} bytes.")
