"""`jax-splat convert`: a scene from one format to another, whole or pruned."""

import textwrap
import warnings
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat._base.arguments import check_range
from jax_splat._base.output import check_can_write
from jax_splat._base.text import printable
from jax_splat.cli._flags import Factor, Footprint, Switch, drawing_options
from jax_splat.cli._learned_lenses import load_with_lenses_of


def convert(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    output: Annotated[Path, tyro.conf.arg(metavar="OUTPUT")],
    /,
    *,
    keep: Annotated[float | None, tyro.conf.arg(metavar="SHARE")] = None,
    capture: Annotated[Path | None, tyro.conf.arg(metavar="CAPTURE")] = None,
    downscale: Factor = None,
    antialias: Switch = False,
    no_antialias: Switch = False,
    footprint: Footprint = None,
    spz_ply_axes: Switch = False,
    overwrite: Switch = False,
) -> None:
    """Save a scene in another format, or with fewer Gaussians.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        output: The file to write: .ply, .compressed.ply, .splat, .spz, .sog or .glb.
        keep: Keeps this share of the Gaussians, such as 0.3: those that add most to the pictures.
        capture: Its cameras take those pictures. By default they are from all around the scene.
        downscale: Divides the width and height of the capture's cameras.
        antialias: Marks the scene as trained with antialiasing. By default the mark is kept.
        no_antialias: Takes that mark off.
        footprint: Marks the scene as one to draw so. surfel also flattens each third scale.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
        overwrite: Replaces the output file if it exists.
    """
    check_range("keep", keep, 0, 1)
    if keep is None and capture is not None:
        raise ValueError("--capture goes with --keep: pass the share of the Gaussians to keep.")
    if capture is None and downscale is not None:
        raise ValueError("--downscale goes with --capture: leave it out.")
    js.io.output_format(output)  # Refuses a bad suffix before the scene is read.
    check_can_write(output, overwrite=overwrite)
    header = js.io.info(scene)
    options = drawing_options(scene, antialias, no_antialias, footprint)
    gaussians = js.io.load(scene, spz_ply_axes=spz_ply_axes)
    if keep is not None:
        seen, photos = gaussians, None
        if capture is not None:
            photos = load_with_lenses_of(scene, capture, downscale)
            seen = js.io.load_in_frame(scene, photos, spz_ply_axes=spz_ply_axes)
        pruned = js.train.prune(seen, keep, photos, options=options, progress=True)
        print(
            f"Kept {pruned.scene.count:,} of {gaussians.count:,} Gaussians: "
            f"PSNR {pruned.psnr:.2f} dB against the original."
        )
        gaussians = js.select(gaussians, pruned.rows)
    js.io.save(
        output,
        gaussians,
        antialias=options.antialias,
        footprint=options.footprint,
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
