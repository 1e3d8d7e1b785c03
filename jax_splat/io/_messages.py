"""Errors and warnings that are one line and start with the file's name."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from jax_splat.io._scene_info import SceneInfo

TOO_FAR_OUT = "that lie too far out for this format: .ply keeps them."

_PACKAGE = str(Path(__file__).parent)


def _about(path: Path, message: object) -> str:
    name = str(path)
    return f"{name if name.isprintable() else repr(name)}: {message}"


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name in front of each ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(_about(path, error)) from None


def warn(path: Path, message: str) -> None:
    """Warns at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(_about(path, message), stacklevel=level)


def warn_of_shift(path: Path, shift: Float[np.ndarray, "3"]) -> None:
    if shift.any():
        warn(
            path,
            f"its positions are too far out for float32, so {shift.tolist()} was taken off them: "
            "jax_splat.io.info gives it as the offset.",
        )


def left_out(keep: Bool[np.ndarray, " N"], reason: str) -> str:
    return (
        f"left out {np.count_nonzero(~keep):,} of {len(keep):,} Gaussians "
        f"(the first is row {keep.argmin():,}) {reason}"
    )


def clipped(fields: dict[str, tuple[Float[np.ndarray, "N ..."], float, float]]) -> list[str]:
    """A sentence on the fields, given with their lowest and highest value, that pass those."""
    parts = []
    for name, (values, low, high) in fields.items():
        step = (high - low) / 255  # Less than a byte's step is rounding.
        outside = (values < low - step) | (values > high + step)
        if count := np.count_nonzero(outside.any(axis=tuple(range(1, values.ndim)))):
            share = f"{count:,} of {len(values):,} Gaussians"
            parts.append(f"the {name} of {share} to [{low:.3g}, {high:.3g}]")
    return [f"clipped {' and '.join(parts)}: .ply keeps every value."] if parts else []


def no_room(info: SceneInfo, *, flag: bool = False, harmonics: bool = False) -> list[str]:
    """A sentence on what a format without comments loses, and on these two if it loses them."""
    lost = {
        "view-dependent colour": harmonics,
        "the antialias flag": flag,
        f"the {info.footprint} footprint": info.footprint != "projected",
        f"the offset {info.offset.tolist()}": info.offset.any(),
        # A file that names no axis is drawn with -y up.
        f"the up axis {info.up}": info.up not in (None, "-y"),
    }
    names = " or ".join(name for name, is_lost in lost.items() if is_lost)
    return [f"this format has no room for {names}: .ply keeps everything."] if names else []
