"""Groups photos of many sizes onto a few canvases, since each size compiles once."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from jax_splat.io import View

MAX_CANVASES = 4  # For each camera model.
# A further canvas must save this share of all pixels to be worth a compilation.
_LEAST_SAVING = 0.1

_Members = Int[np.ndarray, " M"]


@dataclasses.dataclass(frozen=True)
class Canvas:
    """Each member's photo lies in the top left corner, and the rest is masked."""

    height: int
    width: int
    members: tuple[int, ...]


def canvases_for(views: Sequence[View]) -> list[Canvas]:
    sizes = np.array([(view.camera.height, view.camera.width) for view in views])
    models = np.array([view.camera.model for view in views])
    return [
        Canvas(*sizes[members].max(axis=0).tolist(), members=tuple(sorted(members.tolist())))
        for model in np.unique(models)
        for members in _grouped(sizes, np.flatnonzero(models == model))
    ]


def _grouped(sizes: Int[np.ndarray, "V 2"], members: _Members) -> list[_Members]:
    groups, least_saving = [members], _LEAST_SAVING * sizes[members].prod(axis=1).sum()
    while len(groups) < MAX_CANVASES:
        cuts = [
            (i, *_best_cut(sizes, group, axis)) for i, group in enumerate(groups) for axis in (0, 1)
        ]
        i, saving, halves = max(cuts, key=lambda cut: cut[1])
        if saving <= least_saving:
            break
        groups[i : i + 1] = halves
    return groups


def _best_cut(
    sizes: Int[np.ndarray, "V 2"], group: _Members, axis: int
) -> tuple[int, list[_Members]]:
    """The pixels saved by the best cut into shorter and longer photos, and the two halves."""
    group = group[np.lexsort((sizes[group, 1 - axis], sizes[group, axis]))]

    def pixels_of_first(order: _Members) -> _Members:
        canvas = np.maximum.accumulate(sizes[order]).prod(axis=1)
        return np.append(0, canvas * np.arange(1, len(order) + 1))

    pixels = pixels_of_first(group) + pixels_of_first(group[::-1])[::-1]
    cut = int(pixels.argmin())
    return pixels[0] - pixels[cut], [group[:cut], group[cut:]]
