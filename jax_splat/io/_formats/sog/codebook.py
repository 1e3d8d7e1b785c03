"""Chooses the 256 numbers that a SOG's bytes stand for."""

import numpy as np
from jaxtyping import Float, Float32, UInt8

_SIZE = 256
# The histogram has this many bins of equal width, cut again by as many of equal content.
_BINS = 1024


def quantized(
    values: Float32[np.ndarray, "N columns"], weights: Float[np.ndarray, "#N #columns"]
) -> tuple[Float32[np.ndarray, " 256"], UInt8[np.ndarray, "N columns"]]:
    """An ascending codebook and each value's nearest entry. Up to 256 distinct values stay exact.

    Ward's method: from a fine histogram, merge the neighbours that add the least weighted error.
    """
    distinct, places = np.unique(values.ravel(), return_inverse=True)
    masses = np.bincount(places, np.broadcast_to(weights, values.shape).ravel())
    even = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], _BINS, endpoint=False))
    starts = np.union1d(even, np.arange(0, len(distinct), -(-len(distinct) // _BINS)))
    masses, moments = (np.add.reduceat(x, starts) for x in (masses, masses * distinct))
    while len(masses) > _SIZE:
        costs = np.diff(moments / masses) ** 2 / (1 / masses[:-1] + 1 / masses[1:])
        left = costs.argmin()
        masses[left] += masses[left + 1]
        moments[left] += moments[left + 1]
        masses, moments = np.delete(masses, left + 1), np.delete(moments, left + 1)
    entries = moments / masses
    nearest = np.searchsorted((entries[:-1] + entries[1:]) / 2, distinct).astype(np.uint8)
    codebook = np.pad(entries, (0, _SIZE - len(entries)), mode="edge").astype(np.float32)
    return codebook, nearest[places].reshape(values.shape)
