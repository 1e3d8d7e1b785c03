"""`jax-splat info`: what a scene file holds."""

from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

import jax_splat as js
from jax_splat._base.text import printable


def info(scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")], /) -> None:
    """Check a scene file and say what it holds.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz or .sog file, or a SOG folder.
    """
    header = js.io.info(scene)
    means = np.asarray(js.io.load(scene).means)
    bad = header.count - len(means)
    facts = {
        "file": printable(scene),
        "format": header.format,
        "Gaussians": f"{len(means):,}" + (f" (and {bad:,} bad)" if bad else ""),
        "harmonics": f"degree {header.degree}",
        "antialias": "yes" if header.antialias else "no",
        "offset": " ".join(f"{value:.15g}" for value in header.offset),
    }
    if len(means):
        for axis, values in zip("xyz", means.T, strict=True):
            facts[axis] = f"{values.min():.6g} to {values.max():.6g}"
    for name, value in facts.items():
        print(f"{name:<11}{value}")
