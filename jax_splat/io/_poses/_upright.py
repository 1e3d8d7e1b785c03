"""Turns a model so that −y is up, as viewers of scene files expect."""

import numpy as np
from jaxtyping import Float

from jax_splat._geometry.framing import unit_vector, up_of_rotations

# Sines of the roll past which a camera has no say, in a rough and then a finer round.
_ROLLS = (0.7, 0.35)
# The cosine of a pitch of 75°. Steeper cameras hardly show which way is up.
_STEEP = 0.25


def upright_rotation(rotations: Float[np.ndarray, "V 3 3"]) -> Float[np.ndarray, "3 3"]:
    """New world from old, given camera from world. The first level camera has +x on its right."""
    # Imported here because it is slow to load, and scene files have no use for it.
    from scipy.spatial.transform import Rotation

    level, up = rotations, up_of_rotations(rotations)
    for limit in _ROLLS:
        is_level = np.abs(rotations[:, 0] @ up) < limit
        if is_level.mean() > 0.5:
            level = rotations[is_level]
            up = up_of_rotations(level)
    _, down, forward = level.mean(axis=0)
    if -down @ up < _STEEP and np.linalg.norm(forward) > 1 - _STEEP:
        up = -forward  # People look straight down, from a drone or at a table, and seldom up.
    axes = [unit_vector("-y"), unit_vector("x")]
    return Rotation.align_vectors(axes, [up, level[0, 0]], [np.inf, 1])[0].as_matrix()
