"""`jax-splat info`: what a scene file holds."""

from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

import jax_splat as js
from jax_splat._base.text import printable
from jax_splat.cli._flags import Switch


def info(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")], /, *, spz_ply_axes: Switch = False
) -> None:
    """Check a scene file and say what it holds.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
    """
    header = js.io.info(scene)
    means = np.asarray(js.io.load(scene, spz_ply_axes=spz_ply_axes).means)
    bad = header.count - len(means)
    facts = {
        "file": printable(scene),
        "format": header.format,
        "Gaussians": f"{len(means):,}" + (f" (and {bad:,} bad)" if bad else ""),
        "harmonics": f"degree {header.degree}",
        "antialias": "yes" if header.antialias else "no",
        "footprint": header.footprint,
        "offset": " ".join(f"{value:.15g}" for value in header.offset),
        "up": header.up or "not stated",
    }
    if header.unread:
        facts["unread"] = printable(", ".join(header.unread))
    if len(means):
        for axis, values in zip("xyz", means.T, strict=True):
            facts[axis] = f"{values.min():.6g} to {values.max():.6g}"
    for name, value in facts.items():
        print(f"{name:<11}{value}")
