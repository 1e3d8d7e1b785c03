"""Tells the cameras that a mapper has put far from the rest."""

import numpy as np
from jaxtyping import Bool, Float

# The gap that sets outliers apart, as a ratio of distances. It grows with the square of their
# share of the cameras, to 28 for half, since many cameras far away are more likely to be meant.
_LEAST_GAP, _GAP_GROWTH = 3, 100


def outliers(
    positions: Float[np.ndarray, "V 3"], points: Float[np.ndarray, "P 3"]
) -> Bool[np.ndarray, " V"]:
    """The cameras beyond a wide gap around the other cameras and the bulk of the points.

    A walk that leads far away leaves no gap, and so has no outliers.
    """
    middle = np.median(positions, axis=0)
    distances = np.linalg.norm(positions - middle, axis=1)
    ordered = np.sort(distances)
    scene = np.median(np.linalg.norm(points - middle, axis=1)) if len(points) else 0
    radii = np.maximum(ordered[:-1], scene)
    shares = np.arange(len(positions) - 1, 0, -1) / len(positions)
    is_gap = (shares < 0.5) & (ordered[1:] > (_LEAST_GAP + _GAP_GROWTH * shares**2) * radii)
    # Cameras on one spot, with no points, give nothing to measure a gap by.
    is_gap &= radii > 1e-5 * np.abs(middle).max()
    return distances > (ordered[is_gap.argmax()] if is_gap.any() else np.inf)
