"""The rows of a COLMAP model, the same for its text and binary files."""

from typing import NamedTuple


class CameraRecord(NamedTuple):
    id: int
    model: str
    size: tuple[int, int]
    parameters: tuple[float, ...]


class ImageRecord(NamedTuple):
    """The pose is the camera's own even in a rig, so `rigs` and `frames` need not be read."""

    name: str
    camera_id: int
    quat: tuple[float, ...]
    translation: tuple[float, ...]
