"""COLMAP's cameras.txt, images.txt and points3D.txt."""

import math
import re
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from jax_splat.io._capture._colmap_records import CameraRecord, ImageRecord
from jax_splat.io._capture._source import Points
from jax_splat.io._capture._text import NOT_FINITE, read_text
from jax_splat.io._messages import warn

_Record = TypeVar("_Record")
_DECLARED_COUNT = re.compile(r"^# Number of \w+: (\d{1,18})\b", re.MULTILINE)
_COMMENT = re.compile(r"#(?!IND|INF|[QS]NAN).*")


def read_cameras(path: Path) -> list[CameraRecord]:
    return list(_records(path, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS…", _camera))


def read_images(path: Path) -> list[ImageRecord]:
    may_observe = False

    # Editors drop and double the empty lines of images with no observations, so a line is known
    # by what it holds and not by whether its number is odd.
    def parse(line: str) -> ImageRecord | None:
        nonlocal may_observe
        is_observations = may_observe and _is_observations(line)
        may_observe = not is_observations
        return None if is_observations else _image(line)

    layout = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME, then a line of X Y POINT3D_ID…"
    return list(_records(path, layout, parse))


def read_points(path: Path) -> Points:
    values = array("d")
    for point in _records(path, "POINT3D_ID X Y Z R G B ERROR TRACK…", _point):
        values.extend(point)
    rows = np.asarray(values).reshape(-1, 6)
    return Points(rows[:, :3], rows[:, 3:] / 255)


def _records(path: Path, layout: str, parse: Callable[[str], _Record | None]) -> Iterator[_Record]:
    text = read_text(path)
    count = 0
    for number, padded in enumerate(text.split("\n"), start=1):
        line = padded.strip()
        if not line or line.startswith("#"):
            continue
        try:
            record = parse(line)
        except ValueError as error:
            raise ValueError(f"{path}, line {number:,}: {error}: write {layout}") from None
        if record is not None:
            count += 1
            yield record
    declared = _DECLARED_COUNT.search(text, endpos=1024)
    if declared and count < int(declared[1]):
        shortfall = f"it holds {count:,} of the {int(declared[1]):,} records in its header"
        # Deleting rows by hand leaves whole lines, and a broken copy seldom does.
        if not text.endswith("\n"):
            raise ValueError(
                f"{path}: {shortfall} and ends mid-line: copy it again, or mend the header."
            )
        warn(path, f"{shortfall}: unless rows were deleted on purpose, copy it again.")


def _camera(line: str) -> CameraRecord:
    camera_id, model, width, height, *parameters = _fields(_COMMENT.sub("", line), least=5)
    size = (_whole(width), _whole(height))
    return CameraRecord(_whole(camera_id), model, size, tuple(map(_number, parameters)))


def _image(line: str) -> ImageRecord:
    image_id, *pose, camera_id, name = _fields(line, least=10, most=10)
    _whole(image_id)
    numbers = tuple(map(_number, pose))
    return ImageRecord(name, _whole(camera_id), numbers[:4], numbers[4:])


def _is_observations(line: str) -> bool:
    fields = line.split()
    try:
        for field in fields[:12] + fields[-1:]:
            _number(field)
    except ValueError:
        return False
    if len(fields) == 10:  # An image whose name is a number.
        return False
    if len(fields) % 3:
        raise ValueError("the observations are cut short")
    return True


def _point(line: str) -> list[float]:
    point_id, *fields = _fields(line, least=7, most=8)
    _whole(point_id)
    values = list(map(_number, fields[:6]))
    if any(level < 0 or level > 255 for level in values[3:]):
        raise ValueError("a colour is outside 0 to 255")
    return values


def _fields(line: str, *, least: int, most: int = 0) -> list[str]:
    """Splits at white space. Field number `most` takes the rest of the line."""
    fields = line.split(maxsplit=most - 1)
    if len(fields) < least:
        raise ValueError(f"it has only {len(fields)} of {least} fields")
    return fields


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        if NOT_FINITE.fullmatch(field):
            return math.nan
        raise ValueError(f"{field[:40]!r} is not a number") from None


def _whole(field: str) -> int:
    number = _number(field)
    if not number.is_integer():
        raise ValueError(f"{field[:40]!r} is not a whole number")
    return int(number)
