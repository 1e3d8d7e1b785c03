"""What a scene keeps of a file, and how far a compressed file may expand."""

import numpy as np
from jaxtyping import Float64, Num

from jax_splat._base.constants import rest_size
from jax_splat.io._scene_info import SceneInfo

MAX_DEGREE = 3
# Where levels are shared, one wild value must not use them up.
MAX_LOG_SCALE = 20
MAX_COLOR = 8
# From here on float32 steps by 8 mm or more, if the unit is a metre.
_SURVEY_DISTANCE = 2.0**16

# Trained scenes expand 10 to 30 times. Small files may expand further, as synthetic ones do.
_MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 2**28


def survey_shift(points: Num[np.ndarray, "N 3"]) -> Float64[np.ndarray, "3"]:
    """A round point among these if they are too far out for float32, or else the origin."""
    points = points[np.isfinite(points.astype(np.float32)).all(axis=1)]
    middle = np.median(points, axis=0) if len(points) else np.zeros(3)
    return np.round(middle) if np.abs(middle).max() >= _SURVEY_DISTANCE else np.zeros(3)


def loaded_bytes(info: SceneInfo) -> int:
    return info.count * 4 * (14 + 3 * rest_size(info.degree))


def least_stored_bytes(info: SceneInfo) -> int:
    """The size of the smallest file from which this scene would be read."""
    size = loaded_bytes(info)
    return 0 if size <= _ALWAYS_ALLOWED_BYTES else -(-size // _MAX_EXPANSION)


def check_expansion(expanded_bytes: int, stored_bytes: int) -> None:
    if expanded_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored_bytes):
        raise ValueError(
            f"its {stored_bytes:,} bytes would expand to {expanded_bytes:,}, past the limit of "
            f"{_MAX_EXPANSION} times or {_ALWAYS_ALLOWED_BYTES // 2**20} MiB: the file is "
            "damaged, so copy it again or export the scene as PLY."
        )
