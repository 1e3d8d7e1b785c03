"""What a scene file says about itself, and the limits on what it may claim."""

import dataclasses

import numpy as np
from jaxtyping import Float64

MAX_COUNT = 2**28
MAX_DEGREE = 3

# Trained scenes expand 10 to 30 times. Small files may expand further, as synthetic ones do.
_MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 2**28


@dataclasses.dataclass(frozen=True, eq=False)
class SceneInfo:
    """The header of a scene file.

    Attributes:
        format: "ply", "compressed-ply", "splat", "spz" or "sog".
        count: Rows in the file, bad ones included.
        degree: Of the harmonics in the file. `load` keeps at most degree 3.
        antialias: Whether the scene is meant to be drawn with `Options(antialias=True)`.
        offset: Add it to the loaded means to get the original coordinates. Normally zero.
    """

    format: str
    count: int
    degree: int
    antialias: bool = False
    offset: Float64[np.ndarray, "3"] = dataclasses.field(default_factory=lambda: np.zeros(3))

    def __post_init__(self) -> None:
        if self.count > MAX_COUNT:
            raise ValueError(
                f"{self.count:,} Gaussians are past the limit of {MAX_COUNT:,}: split the scene."
            )


def loaded_bytes(info: SceneInfo) -> int:
    return info.count * 4 * (14 + 3 * rest_size(info.degree))


def rest_size(degree: int) -> int:
    """Coefficients per colour channel, after the first."""
    return (degree + 1) ** 2 - 1


def expansion_limit(stored_bytes: int) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * stored_bytes)


def check_expansion(expanded_bytes: int, stored_bytes: int) -> None:
    if expanded_bytes > expansion_limit(stored_bytes):
        raise ValueError(
            f"its {stored_bytes:,} bytes would expand to {expanded_bytes:,}, past the limit of "
            f"{_MAX_EXPANSION} times or {_ALWAYS_ALLOWED_BYTES // 2**20} MiB: the file is "
            "damaged, so copy it again or export the scene as PLY."
        )
