"""What a scene file says about itself."""

import dataclasses

import numpy as np
from jaxtyping import Float64

from jax_splat._base.constants import MAX_COUNT
from jax_splat._geometry.framing import Axis


@dataclasses.dataclass(frozen=True, eq=False)
class SceneInfo:
    """The header of a scene file.

    Attributes:
        format: "ply", "compressed-ply", "splat", "spz", "sog" or "glb".
        count: Rows in the file, bad ones included.
        degree: The degree of the file's spherical harmonics. `load` keeps at most degree 3.
        antialias: Whether the scene is meant to be drawn with `Options(antialias=True)`.
        offset: Add it to the loaded means to get the original coordinates. Normally zero.
        up: The axis of the loaded scene that points up, such as "z" or "-y", if the file says.
        unread: The names of what else the file holds, which `load` leaves behind.
        footprint: The `Options.footprint` that the scene is meant to be drawn with.
    """

    format: str
    count: int
    degree: int
    antialias: bool = False
    offset: Float64[np.ndarray, "3"] = dataclasses.field(default_factory=lambda: np.zeros(3))
    # Pickles from 0.1.0 lack these, and fall back on the defaults of the class.
    up: Axis | None = None
    unread: tuple[str, ...] = ()
    footprint: str = "projected"

    def __post_init__(self) -> None:
        if self.count > MAX_COUNT:
            raise ValueError(
                f"{self.count:,} Gaussians are past the limit of {MAX_COUNT:,}: split the scene."
            )
