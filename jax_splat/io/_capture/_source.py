"""What the readers of both formats produce: a capture as its files state it, in float64."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from jax_splat.io._capture._depth_file import DepthFile
from jax_splat.io._capture._folder import Folder, Match, leads_outside
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._text import listing
from jax_splat.io._messages import warn

if TYPE_CHECKING:
    from jax_splat.io._capture._transforms_frames import Frame

Split = Literal["train", "val", "test"]


class Pose(NamedTuple):
    """Kept apart, since far from the origin a translation magnifies a rotation's rounding."""

    camera_from_world: Float[np.ndarray, "3 3"]
    position: Float[np.ndarray, "3"]

    @property
    def is_finite(self) -> bool:
        largest = float(np.finfo(np.float32).max) / 4
        return all((np.abs(part) < largest).all() for part in self)


class Points(NamedTuple):
    positions: Float[np.ndarray, "P 3"]
    colors: Float[np.ndarray, "P 3"]


NO_POINTS = Points(np.zeros((0, 3)), np.zeros((0, 3)))


class Mask(NamedTuple):
    """Pickles name this class by this module."""

    photo: Photo
    marks_ignored: bool = False


@dataclass(frozen=True)
class PosedPhoto:
    name: str
    photo: Photo
    lens: Lens
    pose: Pose
    mask: Mask | None = None
    split: Split | None = None
    camera_id: int | None = None
    depth: DepthFile | None = None


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    """All that a reader found.

    Attributes:
        path, lenses_path: The model and the file with its intrinsics, for messages.
        root: The folder that holds the photos, at any depth, and their masks.
        downscale: How far the photos are already shrunk, as in a folder named `images_4`.
        is_one_split: Whether the other photos' poses are in files that were not asked for.
        frames: Those of a transforms.json, by the name of their photo.
    """

    path: Path
    lenses_path: Path
    root: Path
    photos: list[PosedPhoto]
    points: Points
    downscale: int = 1
    is_one_split: bool = False
    frames: dict[str, "Frame"] = field(default_factory=dict)


def report_search(source: Path, folder: Folder, names: list[str], found: dict[str, Match]) -> None:
    """Says which photos are missing, and which are not quite where `source` puts them."""
    missing = [name for name in names if name not in found]
    hint = " Paths that lead outside it are not followed." * any(map(leads_outside, missing))
    if not found:
        raise FileNotFoundError(
            f"{source} names photos ({listing(missing)}) of which none is in {folder.root}: "
            f"put or link them there.{hint}"
        )
    if missing:
        warn(
            source,
            f"skipped {len(missing):,} of {len(names):,} frames, whose photos are "
            f"missing from {folder.root}: {listing(missing)}.{hint}",
        )
    if guesses := [name for name, match in found.items() if match.is_guess]:
        warn(
            source,
            f"found {len(guesses):,} photos in another folder or with another suffix, "
            f"such as {found[guesses[0]].path} for {listing(guesses[:1])}.",
        )
