"""COLMAP's camera models, whose names `transforms.json` uses too."""

from collections.abc import Sequence
from typing import NamedTuple

from jax_splat.io._capture._lens import Lens


class CameraModel(NamedTuple):
    name: str
    parameter_count: int
    # None where the lens is not supported. `d` marks the divisor, OpenCV's k4 to k6.
    parameters: str | None = None

    @property
    def is_fisheye(self) -> bool:
        return self.name.endswith("FISHEYE")

    @property
    def is_panorama(self) -> bool:
        return self.name == "EQUIRECTANGULAR"


# In the order of the numbers that stand for them in cameras.bin.
MODELS = (
    CameraModel("SIMPLE_PINHOLE", 3, "f cx cy"),
    CameraModel("PINHOLE", 4, "f fy cx cy"),
    CameraModel("SIMPLE_RADIAL", 4, "f cx cy k1"),
    CameraModel("RADIAL", 5, "f cx cy k1 k2"),
    CameraModel("OPENCV", 8, "f fy cx cy k1 k2 p1 p2"),
    CameraModel("OPENCV_FISHEYE", 8, "f fy cx cy k1 k2 k3 k4"),
    CameraModel("FULL_OPENCV", 12, "f fy cx cy k1 k2 p1 p2 k3 d1 d2 d3"),
    CameraModel("FOV", 5),
    CameraModel("SIMPLE_RADIAL_FISHEYE", 4, "f cx cy k1"),
    CameraModel("RADIAL_FISHEYE", 5, "f cx cy k1 k2"),
    CameraModel("THIN_PRISM_FISHEYE", 12),
    CameraModel("RAD_TAN_THIN_PRISM_FISHEYE", 16),
    CameraModel("SIMPLE_DIVISION", 4),
    CameraModel("DIVISION", 5),
    CameraModel("SIMPLE_FISHEYE", 3, "f cx cy"),
    CameraModel("FISHEYE", 4, "f fy cx cy"),
    CameraModel("EUCM", 6),
    CameraModel("EQUIRECTANGULAR", 2, "w h"),
)
_SUPPORTED = {model.name: model for model in MODELS if model.parameters}


def supported_model(name: str, where: str) -> CameraModel:
    model = _SUPPORTED.get(name.strip().upper())
    if model is None:
        raise ValueError(
            f"{where} has the camera model {name!r}, which is not supported: convert the photos to "
            "PINHOLE first, for example with `colmap image_undistorter`."
        )
    return model


def colmap_lens(model: CameraModel, size: tuple[int, int], values: Sequence[float]) -> Lens:
    if len(values) != model.parameter_count:
        raise ValueError(
            f"{model.name} takes {model.parameter_count} parameters, not {len(values)}"
        )
    if model.is_panorama:
        return Lens.of_panorama(size)
    named = dict(zip((model.parameters or "").split(), values, strict=True))
    return Lens(
        size,
        focal=(named["f"], named.get("fy", named["f"])),
        center=(named["cx"], named["cy"]),
        radial=tuple(value for key, value in named.items() if key[0] == "k"),
        divisor=tuple(value for key, value in named.items() if key[0] == "d"),
        tangential=(named.get("p1", 0.0), named.get("p2", 0.0)),
        fisheye=model.is_fisheye,
    )
