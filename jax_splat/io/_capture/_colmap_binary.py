"""COLMAP's cameras.bin, images.bin and points3D.bin."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jax_splat.io._capture._camera_models import MODELS
from jax_splat.io._capture._colmap_records import CameraRecord, ImageRecord
from jax_splat.io._capture._source import NO_POINTS, Points
from jax_splat.io._capture._text import decode

_COUNT = struct.Struct("<Q")
_CAMERA = struct.Struct("<IiQQ")  # Id, model, width, height; then the parameters.
_IMAGE = struct.Struct("<I7dI")  # Id, quaternion, translation, camera; then name and observations.
_POINT = np.dtype([("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8")])
_OBSERVATION_BYTES = 24
_TRACK_ENTRY_BYTES = 8
_MAX_NAME_BYTES = 4096


def read_cameras(path: Path) -> list[CameraRecord]:
    cameras = []
    cursor = _Cursor(path)
    for _ in cursor.records(_CAMERA.size):
        camera_id, number, width, height = cursor.take(_CAMERA)
        if not 0 <= number < len(MODELS):
            raise ValueError(
                f"{path} has the unknown camera model number {number}: if the file is whole, "
                "convert the photos to PINHOLE with `colmap image_undistorter`."
            )
        parameters = cursor.take(struct.Struct(f"<{MODELS[number].parameter_count}d"))
        cameras.append(CameraRecord(camera_id, MODELS[number].name, (width, height), parameters))
    return cameras


def read_images(path: Path) -> list[ImageRecord]:
    images = []
    cursor = _Cursor(path)
    for _ in cursor.records(_IMAGE.size + 1 + _COUNT.size):
        fields = cursor.take(_IMAGE)
        images.append(ImageRecord(cursor.name(), fields[8], fields[1:5], fields[5:8]))
        cursor.skip_list(_OBSERVATION_BYTES)
    return images


def read_points(path: Path) -> Points:
    starts = []
    cursor = _Cursor(path)
    for _ in cursor.records(_POINT.itemsize + _COUNT.size):
        starts.append(cursor.skip(_POINT.itemsize))
        cursor.skip_list(_TRACK_ENTRY_BYTES)
    if not starts:
        return NO_POINTS
    windows = sliding_window_view(np.frombuffer(cursor.data, np.uint8), _POINT.itemsize)
    rows = windows[starts].view(_POINT)[:, 0]
    return Points(rows["xyz"], rows["rgb"] / 255)


class _Cursor:
    """Walks a mapped file, so that the observations, which are most of it, are never read."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._position = path, path.stat().st_size, 0
        if self._size == 0:
            raise self._damaged("is empty")
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def records(self, least_bytes: int) -> Iterator[int]:
        """Counts through the file's records, and checks that they fill it exactly."""
        (count,) = self.take(_COUNT)
        if count * least_bytes > self._size - self._position:
            if all(32 <= byte < 127 for byte in self.data[: _COUNT.size]):
                raise ValueError(f"{self._path} holds text, not binary data: check its suffix.")
            raise self._damaged(f"claims {count:,} records, more than {self._size:,} bytes hold")
        yield from range(count)
        if self._position < self._size:
            raise self._damaged(f"goes on after the last of its {count:,} records")

    def skip(self, size: int) -> int:
        """Returns where the skipped bytes start."""
        start = self._position
        self._position += size
        if self._position > self._size:
            raise self._damaged("is cut short")
        return start

    def take(self, layout: struct.Struct) -> tuple:
        return layout.unpack_from(self.data, self.skip(layout.size))

    def skip_list(self, entry_bytes: int) -> None:
        self.skip(self.take(_COUNT)[0] * entry_bytes)

    def name(self) -> str:
        end = self.data.find(b"\0", self._position, self._position + _MAX_NAME_BYTES)
        if end < 0:
            raise self._damaged("is cut short or damaged inside a name")
        return decode(self.data[self.skip(end + 1 - self._position) : end])

    def _damaged(self, cause: str) -> ValueError:
        return ValueError(f"{self._path} {cause}: copy or export the COLMAP model again.")
