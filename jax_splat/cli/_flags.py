"""Reads the values of flags that several commands share."""

from pathlib import Path
from typing import Annotated

import numpy as np
import tyro
from jaxtyping import Float
from PIL import ImageColor

import jax_splat as js

Switch = tyro.conf.FlagCreatePairsOff[bool]
Count = Annotated[int | None, tyro.conf.arg(metavar="INT")]
Factor = Annotated[float | None, tyro.conf.arg(metavar="FACTOR")]
Color = Annotated[str | None, tyro.conf.arg(metavar="COLOR")]


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        low_text, high_text = (f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in (low, high))
        raise ValueError(f"{flag} is {value}: pass a number from {low_text} to {high_text}.")


def antialiasing(scene: Path, on: bool, off: bool) -> bool:
    """As `--antialias` or `--no-antialias` says, or else as the scene's file does."""
    if on and off:
        raise ValueError("--antialias and --no-antialias contradict each other: leave one out.")
    return on or (not off and js.io.info(scene).antialias)


def color_or_none(name: str) -> Float[np.ndarray, "3"] | None:
    """None stands for transparent."""
    if name.lower() == "transparent":
        return None
    return levels(_code(name, "a name such as white, a code such as '#203040', or transparent"))


def color_code(name: str) -> str:
    """One spelling for each colour, such as '#ffffff' for white."""
    return _code(name, "a name such as white, or a code such as '#203040'")


def levels(code: str) -> Float[np.ndarray, "3"]:
    return np.array(ImageColor.getrgb(code), np.float32) / 255


def _code(name: str, wanted: str) -> str:
    try:
        channels = ImageColor.getrgb(name)
    except ValueError:
        channels = ()
    if len(channels) != 3 or max(channels) > 255:
        raise ValueError(f"--background is {name!r}: pass {wanted}.")
    return f"#{bytes(channels).hex()}"
