"""`jax-splat convert`: a scene from one format to another."""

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
    overwrite: Switch = False,
) -> None:
    """Save a scene in another format.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz or .sog file, or a SOG folder.
        output: The file to write: .ply, .compressed.ply, .splat or .spz.
        antialias: Marks the scene as trained with antialiasing. By default the mark is kept.
        no_antialias: Takes that mark off.
        overwrite: Replaces the output file if it exists.
    """
    js.io.output_format(output)  # Refuses a bad suffix before the scene is read.
    check_can_write(output, overwrite=overwrite)
    header = js.io.info(scene)
    antialias = antialiasing(scene, antialias, no_antialias)
    js.io.save(output, js.io.load(scene), antialias=antialias, offset=header.offset)
    count = js.io.info(output).count
    print(f"Wrote {printable(output)}: {count:,} Gaussians, {output.stat().st_size:,} bytes.")
