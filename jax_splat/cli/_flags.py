"""Reads the values of flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import tyro
from jaxtyping import Float

import jax_splat as js
from jax_splat._base.colors import color_code, levels

Switch = tyro.conf.FlagCreatePairsOff[bool]
Count = Annotated[int | None, tyro.conf.arg(metavar="INT")]
Factor = Annotated[float | None, tyro.conf.arg(metavar="FACTOR")]
Color = Annotated[str | None, tyro.conf.arg(metavar="COLOR")]
DepthKind = Annotated[
    Literal["metric", "relative", "disparity"] | None,
    tyro.conf.arg(metavar="{metric,relative,disparity}"),
]
Lens = Annotated[
    Literal["pinhole", "fisheye", "equirectangular"] | None,
    tyro.conf.arg(metavar="{pinhole,fisheye,equirectangular}"),
]
Footprint = Annotated[
    Literal["projected", "ray", "surfel"] | None, tyro.conf.arg(metavar="{projected,ray,surfel}")
]


def drawing_options(scene: Path, on: bool, off: bool, footprint: str | None) -> js.Options:
    """As `--antialias`, `--no-antialias` and `--footprint` say, or else as the scene's file does.

    Only the projected footprint has antialiasing, so either flag overrules the other's mark.
    """
    if on and footprint not in (None, "projected"):
        raise ValueError(f"--footprint {footprint} has no antialiasing: leave --antialias out.")
    footprint = footprint or ("projected" if on else js.io.info(scene).footprint)
    antialias = antialiasing(scene, on, off) and footprint == "projected"
    return js.Options(antialias=antialias, footprint=footprint)


def antialiasing(scene: Path, on: bool, off: bool) -> bool:
    """As `--antialias` or `--no-antialias` says, or else as the scene's file does."""
    chosen = either("antialias", on, off)
    return js.io.info(scene).antialias if chosen is None else chosen


def either(name: str, on: bool, off: bool) -> bool | None:
    """What `--name` and `--no-name` say, or None if neither is given."""
    if on and off:
        raise ValueError(f"--{name} and --no-{name} contradict each other: leave one out.")
    return on if on or off else None


def color_or_none(name: str) -> Float[np.ndarray, "3"] | None:
    """None stands for transparent."""
    if name.lower() == "transparent":
        return None
    wanted = "a name such as white, a code such as '#203040', or transparent"
    return levels(color_code(name, wanted))
