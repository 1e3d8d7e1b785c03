"""Copies photos into a capture, upright and of a bounded size, and groups them by camera."""

import math
import os
import re
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from jax_splat.io._capture import Photo, listing, opened, uprighting
from jax_splat.io._messages import warn
from jax_splat.io._poses._inputs import Input
from jax_splat.io._poses._progress import Show

# Each holds a photo at full size, a few times over.
_MAX_THREADS = 4
# Of a frame of 36 by 24 mm.
_FULL_FRAME_DIAGONAL = math.hypot(36, 24)
# Past these a picture is an icon or a rule, and the thinnest crash pycolmap.
_LEAST_SIDE, _MAX_ASPECT = 32, 16
_Tag = ExifTags.Base
_CAMERA_TAGS = (_Tag.Make, _Tag.Model, _Tag.LensModel, _Tag.FocalLength, _Tag.FocalLengthIn35mmFilm)


class _Copy(NamedTuple):
    name: str
    camera: str
    focal: float | None


def copy_photos(source: Input, folder: Path, max_side: int, show: Show) -> list[dict[str, Any]]:
    """Gives, for each camera, the `names` of its copies and its `focal` in pixels or None."""
    cameras: dict[str, dict[str, Any]] = {}
    unread: dict[str, ValueError | PermissionError] = {}
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # It remarks on each odd EXIF field.
            stems = zip(source.photos, _stems(source), strict=True)
            copies = [pool.submit(_copy, path, folder, stem, max_side) for path, stem in stems]
            for done, (path, future) in enumerate(zip(source.photos, copies, strict=True)):
                show(done, len(copies))
                try:
                    name, camera, focal = future.result()
                except (ValueError, PermissionError) as error:
                    unread[source.name(path)] = error
                else:
                    cameras.setdefault(camera, {"names": [], "focal": focal})["names"].append(name)
    finally:
        pool.shutdown(cancel_futures=True)
    if source.left_out:
        names = listing([source.name(path) for path in source.left_out])
        warn(source.path, f"left out {names}, whose names say that they are not the photos.")
    if unread:
        first = next(iter(unread.values()))
        warn(source.path, f"left out {listing(list(unread))}, which cannot be used. {first}")
    return list(cameras.values())


def save_jpeg(image: Image.Image, path: Path) -> None:
    image.save(path, "JPEG", quality=95, subsampling="4:4:4")


def _stems(source: Input) -> list[str]:
    """Each its own on any disk, and with no space, which COLMAP's text files cannot hold."""
    stems, taken = [], set()
    for path in source.photos:
        name = source.name(path).removesuffix(path.suffix)
        stem = plain = re.sub(r"[\s\\:\0-\x1f\ud800-\udfff]", "_", name)
        number = 1
        while stem.casefold() in taken:
            stem = f"{plain}-{(number := number + 1)}"
        taken.add(stem.casefold())
        stems.append(stem)
    return stems


def _copy(path: Path, folder: Path, stem: str, max_side: int) -> _Copy:
    image, tags, kind = _read(path, max_side)
    if min(image.size) < max(_LEAST_SIDE, max(image.size) / _MAX_ASPECT):
        raise ValueError(f"{path} is {image.width}×{image.height}, too small or thin for a photo.")
    name = stem + (".png" if kind == "PNG" or image.mode == "RGBA" else ".jpg")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    turn = uprighting(tags.get(_Tag.Orientation))
    if kind == "JPEG" and turn is None and max(Photo.measure(path).size) <= max_side:
        shutil.copyfile(path, folder / name)
    else:
        image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        image = image if turn is None else image.transpose(turn)
        image.info.clear()  # With the orientation, which must not be applied again.
        if name.endswith(".jpg"):
            save_jpeg(image, folder / name)
        else:
            image.save(folder / name, compress_level=3)
    camera = [PurePosixPath(stem).parent, image.size, *map(tags.get, _CAMERA_TAGS)]
    millimetres = tags.get(_Tag.FocalLengthIn35mmFilm)
    if not (isinstance(millimetres, int) and millimetres > 0):
        return _Copy(name, repr(camera), None)
    return _Copy(name, repr(camera), millimetres / _FULL_FRAME_DIAGONAL * math.hypot(*image.size))


def _read(path: Path, max_side: int) -> tuple[Image.Image, dict[int, Any], str | None]:
    """RGB or RGBA pixels, the EXIF tags and the format, which the suffix may belie."""
    import pi_heif

    if pi_heif.is_supported(path):
        try:
            image = pi_heif.open_heif(path).to_pillow()
            # The decoder has stood it upright.
            tags = _tags(image) | {_Tag.Orientation: 1}
        except (ValueError, RuntimeError, EOFError, SyntaxError, OSError) as error:
            raise ValueError(f"{path} is damaged ({str(error).strip()}).") from None
        return image.convert("RGBA" if image.has_transparency_data else "RGB"), tags, "HEIF"
    with opened(path) as image:
        # Phones put a gain map or a preview behind the photo, which makes it an MPO file.
        kind = "JPEG" if image.format == "MPO" else image.format
        tags, kind = _tags(image), None if image.mode == "CMYK" else kind
    photo = Photo.measure(path)
    with photo.memory_slot():
        return photo.colors(photo.size[0] * max_side / max(photo.size)), tags, kind


def _tags(image: Image.Image) -> dict[int, Any]:
    exif = image.getexif()
    return dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
