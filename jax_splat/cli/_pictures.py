"""Writes a picture, an animation or a folder of frames, whole or not at all."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from jax_splat._base.atomic import filling, replacing
from jax_splat._base.output import check_can_write, check_new_folder, check_parent, picture_name

Frame = UInt8[np.ndarray, "H W C"]

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".gif": "GIF"}
_SETTINGS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95}, "WEBP": {"quality": 90}}
_FRAME = re.compile(r"(\d{4,})(-.*)?\.png")
_MAX_WEBP_SIDE = 16_383
# Pillow holds every frame of an animation in memory, at 4 bytes a pixel.
_MAX_ANIMATION_PIXELS = 2**29


@dataclasses.dataclass(frozen=True)
class Destination:
    """Where `count` frames go: a file, or a folder if the name has no suffix.

    In a folder, frames are named after `photos` if there are any.
    """

    path: Path
    count: int = 1
    fps: float = 30
    photos: Sequence[str] = ()

    @property
    def _format(self) -> str | None:
        return _FORMATS.get(self.path.suffix.lower())

    def check(self, *, height: int, width: int, transparent: bool, overwrite: bool) -> None:
        if not self.path.suffix and (self.count > 1 or self.photos):
            if not (frames := _frames_in(self.path)):
                check_new_folder(self.path)
            elif overwrite:
                check_parent(frames[0])
            else:
                raise ValueError(
                    f"{self.path} holds frames: pass --overwrite to replace them, or name a new or "
                    "empty folder."
                )
        elif problem := self._problem(height, width, transparent):
            raise ValueError(f"{self.path}: {problem}")
        else:
            check_can_write(self.path, overwrite=overwrite)

    def _problem(self, height: int, width: int, transparent: bool) -> str | None:
        if self._format is None or (self._format == "JPEG" and self.count > 1):
            return (
                "end the name in .png, .jpg, .webp or .gif for a picture, and in .webp, .gif or "
                ".png for an animation. With no suffix, an orbit or a capture goes into a folder."
            )
        if transparent and self._format in ("JPEG", "GIF"):
            return f"{self._format} has no alpha channel: use .png or .webp, or another background."
        if self._format == "WEBP" and max(height, width) > _MAX_WEBP_SIDE:
            return f"WebP holds at most {_MAX_WEBP_SIDE:,} pixels a side: use .png."
        if self.count * height * width > _MAX_ANIMATION_PIXELS:
            return (
                f"{self.count:,} frames of {width}×{height} are too many for one file: "
                "leave out the suffix to write them into a folder."
            )
        return None

    def write(self, frames: Iterator[Frame]) -> None:
        pictures = map(Image.fromarray, frames)
        if self._format is None:
            with filling(self.path) as folder:
                for index, picture in enumerate(pictures):
                    photo = self.photos[index] if self.photos else None
                    picture.save(folder / picture_name(index, self.count, photo))
                for old in reversed(_frames_in(self.path)):
                    old.unlink()
            return
        first, *rest = pictures
        settings = _SETTINGS.get(self._format, {})
        if rest:
            duration = round(1000 / self.fps)
            settings = settings | dict(save_all=True, append_images=rest, duration=duration, loop=0)
        with replacing(self.path) as file:
            first.save(file, self._format, **settings)


def _frames_in(folder: Path) -> list[Path]:
    """Those that an earlier command wrote, which are numbered from 0 with no gap."""
    found = (_FRAME.fullmatch(path.name) for path in folder.glob("*.png"))
    names = {int(match[1]): match[0] for match in found if match}
    return [folder / names[n] for n in itertools.takewhile(names.__contains__, itertools.count())]
