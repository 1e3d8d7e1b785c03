"""Pads pictures of many sizes to a few, since each size compiles once."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Int

from jax_splat._camera import Camera

_MAX_SIZES = 4  # For each kind of camera.
# A further size must save this share of all pixels to be worth a compilation.
_LEAST_SAVING = 0.1

_Members = Int[np.ndarray, " M"]


@dataclasses.dataclass(frozen=True, eq=False)
class PaddedSize:
    """The picture of each camera in `members` lies in its top left corner."""

    height: int
    width: int
    members: tuple[int, ...]


def padded_sizes(cameras: Sequence[Camera]) -> list[PaddedSize]:
    sizes = np.array([(camera.height, camera.width) for camera in cameras])
    kinds: dict[tuple[str, int, bool, int, int], list[int]] = {}
    for index, camera in enumerate(cameras):
        kinds.setdefault(_kind(camera), []).append(index)
    return [
        PaddedSize(*sizes[members].max(axis=0).tolist(), members=tuple(sorted(members.tolist())))
        for kind in sorted(kinds)
        for members in _grouped(sizes, np.array(kinds[kind]))
    ]


def padded_size_of_each(cameras: Sequence[Camera]) -> list[PaddedSize]:
    sizes = {index: size for size in padded_sizes(cameras) for index in size.members}
    return [sizes[index] for index in range(len(cameras))]


def padded_with_masks(
    cameras: Sequence[Camera],
) -> Iterator[tuple[Camera, Bool[np.ndarray, "H W"]]]:
    """Each camera at one of a few sizes, and which of those pixels are its own."""
    for camera, size in zip(cameras, padded_size_of_each(cameras), strict=True):
        is_own = np.zeros((size.height, size.width), bool)
        is_own[: camera.height, : camera.width] = True
        yield dataclasses.replace(camera, height=size.height, width=size.width), is_own


def lens_kind(camera: Camera) -> tuple[str, int, bool]:
    """Its model, its number of coefficients and whether it has a shutter: each compiles once."""
    coefficients = 0 if camera.distortion is None else camera.distortion.shape[-1]
    return camera.model, coefficients, camera.shutter is not None


def _kind(camera: Camera) -> tuple[str, int, bool, int, int]:
    """A shutter sweeps the picture's height, and a panorama wraps at its width, so those stay."""
    height = 0 if camera.shutter is None else camera.height
    return *lens_kind(camera), height, camera.width * (camera.model == "equirectangular")


def _grouped(sizes: Int[np.ndarray, "V 2"], members: _Members) -> list[_Members]:
    groups, least_saving = [members], _LEAST_SAVING * sizes[members].prod(axis=1).sum()
    while len(groups) < _MAX_SIZES:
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
    """The pixels saved by the best cut into shorter and longer pictures, and the two halves."""
    group = group[np.lexsort((sizes[group, 1 - axis], sizes[group, axis]))]

    def pixels_of_first(order: _Members) -> _Members:
        padded = np.maximum.accumulate(sizes[order]).prod(axis=1)
        return np.append(0, padded * np.arange(1, len(order) + 1))

    pixels = pixels_of_first(group) + pixels_of_first(group[::-1])[::-1]
    cut = int(pixels.argmin())
    return pixels[0] - pixels[cut], [group[:cut], group[cut:]]
